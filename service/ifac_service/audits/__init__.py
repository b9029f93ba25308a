"""`audit` and `compare` on the decision log."""
