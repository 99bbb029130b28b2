"""Running many inputs: finding them, isolating failures, writing the table."""
