"""The routes, and the one gate in front of them that applies keys and limits."""
