"""What a task calls the features of its observation, for the axes of figures."""

from typing import Any

import jax

_CAR = ("position", "velocity")
_OF_GYMNAX = {
    "MountainCar-v0": _CAR,
    "MountainCarContinuous-v0": _CAR,
    "Pendulum-v1": ("cos θ", "sin θ", "angular velocity"),
    "CartPole-v1": ("position", "velocity", "angle", "angular velocity"),
    "Acrobot-v1": ("cos θ1", "sin θ1", "cos θ2", "sin θ2", "speed of θ1", "speed of θ2"),
}


def feature_names(name: str, env: Any, obs: Any, count: int) -> list[str]:
    """For up to `count` features of `obs`: the task's `feature_names`, then their places in it."""
    places = []
    for path, leaf in jax.tree.leaves_with_path(obs):
        label = jax.tree_util.keystr(path, simple=True, separator=".") or "observation"
        indices = range(min(leaf.size, count))
        places += [f"{label}[{index}]" if leaf.size > 1 else label for index in indices]
    own = [str(each) for each in getattr(env, "feature_names", _OF_GYMNAX.get(name, ()))]
    return [*own, *places[len(own) :]][: min(count, len(places))]
