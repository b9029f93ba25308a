"""The reviewers' pages: rendered on the server, with nothing loaded from outside."""
