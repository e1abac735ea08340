# Video or text hints? 683 ASSISTments students were given one or the other with equal chance
# (Tamisha Thompson 2015, published by Adam Sales as abTestExample.csv). The data is not included:
#   chalkboost run examples/hints/stages.yaml --set log.path=/full/path/to/abTestExample.csv
version: 1
stages:
  log:
    kind: bandit_log
    path: abTestExample.csv
    student: user_id
    action: video
    probability: uniform
    outcomes: [completion]
    contexts:
      - student_prior_started_skill_builder_count
      - student_prior_completed_skill_builder_count
      - student_prior_started_problem_set_count
      - student_prior_completed_problem_set_count
      - student_prior_completed_problem_count
      - student_prior_median_first_response_time
      - student_prior_median_time_on_task
      - student_prior_average_correctness
      - student_prior_average_attempt_count
  bandit:
    needs: [log]
