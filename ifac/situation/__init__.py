"""The local check: how similar people inside and outside the reference group were labelled."""
