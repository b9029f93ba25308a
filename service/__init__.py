"""Running IFAC: the Bento, its routes, keys, the store, monitoring, jobs and the console."""

import os

# Before anything can import BentoML, which reports usage unless this is exactly True.
os.environ["BENTOML_DO_NOT_TRACK"] = "True"
