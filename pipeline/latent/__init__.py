"""Item response and factor models. All are compiled, and linear in the number of answers."""
