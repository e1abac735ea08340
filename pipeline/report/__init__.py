"""Reading a run's held-out results: report.html, and the comparison of two runs."""
