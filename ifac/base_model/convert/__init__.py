"""Converts a fitted model to ONNX, and checks the result against the original."""
