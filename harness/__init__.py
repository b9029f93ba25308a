"""Real servers and synthetic rows, which tests, benchmarks and scripts share."""
