# Project STAR: kindergarten pupils were put at random, within their school, in a small class, a regular one, or a
# regular one with an aide (the STAR data of the R package AER, saved as CSV). The data is not included:
#   chalkboost run examples/star/stages.yaml --set log.path=/full/path/to/STAR.csv
version: 1
stages:
  log:
    kind: bandit_log
    path: STAR.csv
    action: stark # rows with no stark are left out
    outcomes: [mathk]
    estimate_within: [schoolidk] # the chances were not logged and were not equal, so replay is refused
    contexts: [gender, birth, lunchk, schoolk]
  bandit:
    needs: [log]
