"""Is this model unfair? An audit of scores or decisions, from a file or from the log."""
