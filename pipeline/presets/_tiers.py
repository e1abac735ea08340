"""The default preset's split and tiers, sized to the log."""

from pipeline.presets._training import StageWriter, block, heading, line

# Past this many answers, half of them teach a model about as well as two thirds, for half the work.
_ROWS_FOR_TWO_FOLDS = 250_000
# Smaller logs take smaller steps, which costs them little time.
_ROWS_FOR_FULL_RATE = 100_000
_ROWS_WITHOUT_LINEAR = 50_000
_BOOSTERS = {
    "lightgbm": (0.12, "patience: 20, feature_fraction: 0.2"),
    "xgboost": (0.18, "patience: 15, colsample_bytree: 0.2"),
    "catboost": (0.22, "patience: 25, rsm: 0.2, bootstrap_type: 'No', score_function: L2, random_strength: 0"),
}


def split_settings(writer: StageWriter) -> str:
    folds = 3 if writer.survey.rows < _ROWS_FOR_TWO_FOLDS else 2
    # Features take time in step with the log, so on a very large one the learners can afford more rows too.
    share = min(round(writer.survey.rows // 16, -4), 1_000_000)
    return f"folds: {folds}, max_rows: {max(share, 250_000 if writer.has('option') else 500_000)}, seed: 0"


def tiers(writer: StageWriter) -> list[str]:
    options, option_rows = writer.has("option"), min(max(round(writer.survey.rows // 8, -3), 10_000), 40_000)
    shared = (writer.targets, "offset: ability", "option_offset: distractors" * options)
    scale = max(min(writer.survey.rows / _ROWS_FOR_FULL_RATE, 1) ** 0.3, 0.4)
    # Forecast has several times as many columns, and a small log ranks them poorly.
    top = 70 if writer.sparse or (writer.forecast and writer.survey.rows < _ROWS_FOR_FULL_RATE) else 30
    models = [
        *(
            f"{name}: {{learning_rate: {rate * scale:.2f}, keep_best: false, {rest}}}"
            for name, (rate, rest) in _BOOSTERS.items()
        ),
        "mlp: {hidden: [64], learning_rate: 0.005, epochs: 8, patience: 1}",
        *["linear: {}"] * (writer.survey.rows < _ROWS_WITHOUT_LINEAR),
    ]
    return [
        heading("Three tiers: choose features, predict out of fold, then stack."),
        block("select", *shared, "option_rows: 8000" * options, f"top: {top}"),
        block(
            "meta",
            "needs: [select]",
            *shared,
            f"option_rows: {option_rows}" * options,
            "models:",
            *(f"  {model}" for model in models),
        ),
        line("stack", "needs: [meta]"),
    ]
