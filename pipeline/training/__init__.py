"""Learners, the three tiers, metrics and the saved model."""
