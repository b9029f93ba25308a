"""A fitted model: the one path that decides a row, its explanation, and its folder."""
