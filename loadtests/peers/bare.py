"""A BentoML service with default settings that runs only the bare model, on encoded input."""

import os

import bentoml
import numpy as np
import xgboost


@bentoml.service
class Bare:
    def __init__(self) -> None:
        self.booster = xgboost.Booster(model_file=os.environ["BARE_MODEL"])
        self.booster.set_param({"nthread": 1})

    @bentoml.api
    async def predict(self, row: list[float]) -> float:
        return float(self.booster.inplace_predict(np.array([row], np.float32))[0])
