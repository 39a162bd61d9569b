"""Control as inference on finite MDPs, exactly. All of it works under `jit`, `vmap` and `grad`."""

from typing import Any

from vime_jax.tabular._dirichlet import dirichlet_gain, expected_dirichlet_gain
from vime_jax.tabular._discounted import SoftValues, soft_value_iteration
from vime_jax.tabular._examples import chain, gridworld, lottery
from vime_jax.tabular._inverse import RecoveredReward, demonstration_log_likelihood, inverse_rl
from vime_jax.tabular._mdp import MDP, Successors
from vime_jax.tabular._messages import (
    Solution,
    backward,
    forward,
    log_evidence,
    occupancy,
    posterior_marginals,
    posterior_visitation,
)
from vime_jax.tabular._sampling import Trajectories, sample_policy, sample_posterior

__all__ = [
    "MDP",
    "RecoveredReward",
    "SoftValues",
    "Solution",
    "Successors",
    "Trajectories",
    "backward",
    "chain",
    "demonstration_log_likelihood",
    "dirichlet_gain",
    "expected_dirichlet_gain",
    "forward",
    "gridworld",
    "inverse_rl",
    "log_evidence",
    "lottery",
    "occupancy",
    "posterior_marginals",
    "posterior_visitation",
    "sample_policy",
    "sample_posterior",
    "soft_value_iteration",
    "to_gymnax",
]


def to_gymnax(mdp: MDP, horizon: int = 100) -> Any:
    """`mdp` as a gymnax environment with one-hot observations, truncated after `horizon` steps.

    The MDP is `params.mdp`, so `jax.vmap` can batch it.
    """
    # gymnax takes seconds to load, and nothing else here needs it.
    from vime_jax.tabular._environment import TabularEnv

    return TabularEnv(mdp, horizon)
