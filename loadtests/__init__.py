"""Benchmarks, and load, soak and fault tests."""
