"""What answers say about the questions: their quality, their faults and the misconceptions behind wrong options."""
