"""The global check: association rules that name subgroups which the model treats differently."""
