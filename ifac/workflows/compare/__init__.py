"""What changes if we switch? Two models' decisions on the same people."""
