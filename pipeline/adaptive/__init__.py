"""Adaptive testing: calibrate a question bank, compare ways of choosing questions, and run live tests."""
