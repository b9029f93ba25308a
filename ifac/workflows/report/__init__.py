"""An evaluation as one self-contained HTML page, for a model-risk reviewer."""
