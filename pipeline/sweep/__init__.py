"""Tuning settings with an Optuna study that one coordinator owns."""
