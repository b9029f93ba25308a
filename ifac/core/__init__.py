"""What every other folder builds on: the spec, errors, values, arrays and rates."""
