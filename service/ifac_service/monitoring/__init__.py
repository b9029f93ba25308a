"""Fairness rates from the database, and this replica's counters, for people and Prometheus."""
