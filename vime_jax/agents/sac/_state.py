"""The pytrees that the training loop threads."""

from typing import Any, NamedTuple

import jax

from vime_jax._moments import Moments
from vime_jax.agents._environments import EnvBatch
from vime_jax.agents._metrics import Tally
from vime_jax.agents.sac._learner import LearnerState


class Step(NamedTuple):
    """A row of the replay buffer, zeroed if not `valid`.

    A continuous action lies in [−1, 1], and `entropy` is that of the policy which chose it.
    """

    obs: Any
    action: jax.Array
    entropy: jax.Array
    reward: jax.Array
    next_obs: Any
    terminated: jax.Array
    ended: jax.Array
    exploring: jax.Array
    valid: jax.Array
    stored_bonus: jax.Array | None = None
    warming_up: jax.Array | None = None
    episodic_factor: jax.Array | None = None


class State(NamedTuple):
    """A run in progress: a pytree of fixed shapes and dtypes.

    Only these fields are public; read the others through `Agent`.

    Attributes:
        iteration: Vector steps taken, warm-up included.
        bonus: The bonus's state, or None.
    """

    iteration: jax.Array
    bonus: Any
    # Along the first axis: the policy that gets evaluated, then the explorer if there is one.
    learners: LearnerState
    buffer: dict[str, Any]
    envs: EnvBatch
    exploring: jax.Array
    obs_moments: Moments | None
    reward_moments: Moments
    unseen_by_bonus: Step | None
    # (iteration, environment), since their product could overflow.
    first_reward: jax.Array
    tally: Tally
    recent_rewards: Moments
    episodic_memory: Any = None


def has_env_axis(state: State) -> State:
    """For each array of `state`, whether its first axis runs over the environments."""
    false, true = (jax.tree.map(lambda _, flag=flag: flag, state) for flag in (False, True))
    rings = {"experience", "priorities", "frames", "frames_written"} & state.buffer.keys()
    buffer = false.buffer | {name: true.buffer[name] for name in rings}
    return false._replace(
        buffer=buffer,
        envs=true.envs,
        exploring=true.exploring,
        episodic_memory=true.episodic_memory,
    )
