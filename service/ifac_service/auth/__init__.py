"""Who is calling, and whether they may: API keys, the console's sessions and roles."""
