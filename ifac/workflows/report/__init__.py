"""An evaluation or an audit as one self-contained HTML page, for a model-risk reviewer."""
