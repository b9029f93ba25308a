"""Compares the policies on held-out rows, over repeated splits."""
