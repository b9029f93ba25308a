"""Runs IFAC: the HTTP API, the decision log, jobs, monitoring and the reviewers' console."""

import os

# Before anything can import BentoML, which reports usage unless this is exactly True.
os.environ["BENTOML_DO_NOT_TRACK"] = "True"
