"""Building the canonical answer log from tables, and splitting it. `simulate` makes one up."""
