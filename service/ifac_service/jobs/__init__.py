"""Durable jobs: a file is stored as chunks, and each chunk is deleted as its rows are logged."""
