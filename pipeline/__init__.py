"""chalkboost: predictions and decisions from a log of students' answers."""
