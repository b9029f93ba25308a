"""Thresholds that turn a checked row into keep, flip or abstain, and how they are calibrated."""
