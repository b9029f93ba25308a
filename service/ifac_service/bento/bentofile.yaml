# `ifac build MODEL` stores the model folder as ifac-model, then builds from this file.
service: ifac_bento:Ifac
# Not `ifac`: BentoML would read the tag as a module, and import the installed package over ours.
name: ifac-service
description: A fairness check and a human between a classifier and the people it decides about.
models:
  # The alias ties the Bento to the version that was the latest when it was built.
  - tag: ifac-model:latest
    alias: ifac-model
include:
  - /ifac/**/*.py
  - /ifac_bento.py
  - /service/ifac_service/**/*.py
  - /service/ifac_service/console/**/*.html
  - /service/ifac_service/console/**/*.css
  - /service/ifac_service/console/**/*.js
python:
  requirements_txt: service/ifac_service/bento/requirements.txt
  lock_packages: false
# These apply to the container only.
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
  - name: BENTOML_HOST
    value: 0.0.0.0
  # A SQLite file would be lost with the container.
  - name: IFAC_REQUIRE_POSTGRES
    value: "true"
