"""Stage kinds, one to a module: `Params`, `plan`, and the functions that its tasks run."""
