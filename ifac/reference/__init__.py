"""The reference score: what the base model gives reference people with the same legal grounds."""
