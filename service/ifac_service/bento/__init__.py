"""The only importer of BentoML, which packages the service and runs its processes."""
