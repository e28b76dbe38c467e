"""Boosted trees, by LightGBM."""

from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np

from luciola.settings.regression import Boosting
from luciola.structures.frame import Array


@dataclass(frozen=True)
class Trees:
    booster: Any

    @classmethod
    def fit(cls, features: Array, values: Array, settings: Boosting, threads: int = 0) -> Self:
        parameters = {
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.leaves,
            "max_depth": settings.depth,
            "min_data_in_leaf": max(min(settings.leaf_size, len(values) // 4), 1),
            "feature_fraction": settings.feature_share,
            "lambda_l2": settings.l2,
            "num_threads": threads,
            "deterministic": True,
            "force_col_wise": True,
            "min_data_in_bin": 1,
            "verbosity": -1,
        }
        return cls(lightgbm.train(parameters, lightgbm.Dataset(features, values), settings.trees))

    def predict(self, features: Array, threads: int = 0) -> Array:
        return self.booster.predict(features, num_threads=threads)

    def shap_values(self, features: Array) -> Array:
        """[structures, features + 1]; the last column is the mean prediction."""
        return self.booster.predict(features, pred_contrib=True)

    def arrays(self) -> dict[str, Array]:
        return {"trees": np.frombuffer(self.booster.model_to_string().encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(lightgbm.Booster(model_str=arrays["trees"].tobytes().decode()))
