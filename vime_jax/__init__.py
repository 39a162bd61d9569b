"""VIME in JAX: curiosity as information gain about a Bayesian dynamics model."""

from typing import TYPE_CHECKING

from vime_jax._lazy import lazy

if TYPE_CHECKING:
    from vime_jax import agents, bench, bnn, bonuses, envs, experiment, interop, ppo, sac, tabular
    from vime_jax._random import light_rng
    from vime_jax.bonuses import (
        Bonus,
        BonusInfo,
        Transition,
        constant,
        disagreement,
        e3b,
        icm,
        noveld,
        predict,
        prediction_error,
        rnd,
        vime,
    )

__all__ = [
    "Bonus",
    "BonusInfo",
    "Transition",
    "agents",
    "bench",
    "bnn",
    "bonuses",
    "constant",
    "disagreement",
    "e3b",
    "envs",
    "experiment",
    "icm",
    "interop",
    "light_rng",
    "noveld",
    "ppo",
    "predict",
    "prediction_error",
    "rnd",
    "sac",
    "tabular",
    "vime",
]

_MODULES = "agents bench bnn bonuses envs experiment interop ppo sac tabular"

__getattr__, __dir__ = lazy(
    __name__,
    dict.fromkeys(__all__, "bonuses")
    | {name: name for name in _MODULES.split()}
    | {"light_rng": "_random"},
)
