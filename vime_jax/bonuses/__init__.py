"""Exploration bonuses, and the kit that builds one. They know nothing of environments or agents."""

from typing import TYPE_CHECKING

from vime_jax._lazy import lazy

if TYPE_CHECKING:
    from vime_jax._moments import Moments
    from vime_jax.bonuses._combining import product, weighted_sum
    from vime_jax.bonuses._comparators import disagreement, learned, prediction_error, rnd
    from vime_jax.bonuses._constant import constant
    from vime_jax.bonuses._contract import check
    from vime_jax.bonuses._encoded import with_features
    from vime_jax.bonuses._episodes import start_episodes, step_episodes
    from vime_jax.bonuses._features import flatten
    from vime_jax.bonuses._interface import Bonus, BonusInfo, Episodic, Transition
    from vime_jax.bonuses._inverse import e3b, icm
    from vime_jax.bonuses._learning import Model
    from vime_jax.bonuses._noveld import noveld
    from vime_jax.bonuses._pool import Pool
    from vime_jax.bonuses._prediction import Prediction, predict
    from vime_jax.bonuses._scale import GeometricScale
    from vime_jax.bonuses._vime import vime

__all__ = [
    "Bonus",
    "BonusInfo",
    "Episodic",
    "GeometricScale",
    "Model",
    "Moments",
    "Pool",
    "Prediction",
    "Transition",
    "check",
    "constant",
    "disagreement",
    "e3b",
    "flatten",
    "icm",
    "learned",
    "noveld",
    "predict",
    "prediction_error",
    "product",
    "rnd",
    "start_episodes",
    "step_episodes",
    "vime",
    "weighted_sum",
    "with_features",
]

__getattr__, __dir__ = lazy(
    __name__,
    {
        "Bonus": "_interface",
        "BonusInfo": "_interface",
        "Episodic": "_interface",
        "GeometricScale": "_scale",
        "Model": "_learning",
        "Moments": "._moments",
        "Pool": "_pool",
        "Prediction": "_prediction",
        "predict": "_prediction",
        "Transition": "_interface",
        "check": "_contract",
        "constant": "_constant",
        "disagreement": "_comparators",
        "e3b": "_inverse",
        "flatten": "_features",
        "icm": "_inverse",
        "learned": "_comparators",
        "noveld": "_noveld",
        "prediction_error": "_comparators",
        "product": "_combining",
        "rnd": "_comparators",
        "start_episodes": "_episodes",
        "step_episodes": "_episodes",
        "vime": "_vime",
        "weighted_sum": "_combining",
        "with_features": "_encoded",
    },
)
