"""The base model, whose predictions IFAC checks."""
