"""What is done with a log and its model after training: mastery, updates, monitoring, reasons and practice."""
