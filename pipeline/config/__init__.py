"""stages.yaml: reading it, and errors that point at its lines."""
