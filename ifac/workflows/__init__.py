"""What the commands do: draft a spec, fit, score and evaluate."""
