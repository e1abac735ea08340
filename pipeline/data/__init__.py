"""Reading tables, the canonical answer log, splits and the simulator."""
