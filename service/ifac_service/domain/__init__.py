"""What every other folder builds on: settings, named errors, callers and typed records."""
