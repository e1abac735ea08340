version: 1
protocol: completion  # fills in hidden answers from all the student's others; `forecast` uses only earlier ones

data:
  needs: [simulate]  # simulated data; for your own, see `chalkboost init --help`

split: {tune: 0.1, holdout: 0.1, folds: 3, max_rows: 250000, seed: 0, blocks: 6}

stages:
  simulate: {kind: simulate, answers: 30000, seed: 0}

  # Features. Any file that you drop into features/ joins these.
  attributes: {}
  time: {}
  history: {}
  encodings:
    kind: target_encoding
    needs: [time]
    keys: [tags, quiz, student+tags, student+quiz, student+group, student+confidence, student+_date, question+quiz,
      question+scheme]
  option_encodings:
    kind: target_encoding
    options: true
    needs: [time]
    keys: [question, student, question+group, question+age_group, question+confidence]
  ability: {dimensions: 6, guessing: true}
  residuals:
    kind: residual_encoding
    needs: [ability, history, time]
    keys: [student+tags, student+quiz, student+_date, student+confidence, question+quiz, question+scheme,
      question+age_group, question+gender, question+confidence, confidence, question+quiz_position_by_5, quiz]
  similar_questions: {needs: [ability]}
  neighbours: {needs: [ability]}
  distractors: {}

  # Three tiers: choose features, predict out of fold, then stack.
  select:
    targets: [correct, option]
    offset: ability
    option_offset: distractors
    option_rows: 8000
    top: 30
  meta:
    needs: [select]
    targets: [correct, option]
    offset: ability
    option_offset: distractors
    option_rows: 10000
    models:
      lightgbm: {learning_rate: 0.08, keep_best: false, patience: 20, feature_fraction: 0.2}
      xgboost: {learning_rate: 0.13, keep_best: false, patience: 15, colsample_bytree: 0.2}
      catboost: {learning_rate: 0.15, keep_best: false, patience: 25, rsm: 0.2, bootstrap_type: 'No', score_function: L2, random_strength: 0}
      mlp: {hidden: [64], learning_rate: 0.005, epochs: 8, patience: 1}
      linear: {}
  stack: {needs: [meta]}
