# `ifac build MODEL` stores the model folder as ifac-model, then builds from this file.
service: service.bento:Ifac
name: ifac
description: A fairness check and a human between a classifier and the people it decides about.
models:
  # The alias ties the Bento to the version that was the latest when it was built.
  - tag: ifac-model:latest
    alias: ifac-model
include:
  - /ifac/**/*.py
  - /service/**/*.py
  - /service/console/**/*.html
  - /service/console/**/*.css
  - /service/console/**/*.js
python:
  requirements_txt: service/requirements.txt
  lock_packages: false
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
docker:
  env:
    BENTOML_HOST: 0.0.0.0
