"""Checks of what is shipped that are too slow for the tests."""
