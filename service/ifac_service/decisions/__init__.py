"""Deciding and logging requests, in batches and within limits."""
