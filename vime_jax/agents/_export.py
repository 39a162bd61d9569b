"""A `Policy`, or a batch of them, as named arrays. Stored run folders depend on these names."""

import json
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from vime_jax._moments import Moments
from vime_jax.agents._actions import Actions, Continuous, Discrete
from vime_jax.agents._networks import NetworkFactory, Recurrent, network
from vime_jax.agents._policy import Policy
from vime_jax.agents._view import View


def to_arrays(policy: Policy) -> dict[str, Any]:
    """The weights go under their own paths in the module, so its layers may have any names."""
    actor: Any = policy._actor
    head = actor.head if isinstance(actor, Recurrent) else actor
    sizes = {
        "hidden_sizes": getattr(head, "hidden_sizes", ()),
        "outputs": head.outputs,
        "memory_size": getattr(actor, "memory_size", 0),
    }
    arrays = traverse_util.flatten_dict(policy._params, sep="/") | {
        "network": np.array(json.dumps(sizes)),
        "view": np.array(json.dumps(policy._view)),
        "obs_shapes": np.array(json.dumps(policy._obs_shapes)),
        "is_sampled": np.array(policy.is_sampled),
    }
    if policy._moments is not None:
        arrays |= policy._moments._asdict()
    if isinstance(policy._actions, Continuous):
        actions = policy._actions
        arrays |= {"low": actions.low, "high": actions.high, "by_mean": np.array(actions.by_mean)}
    return arrays


def from_arrays(arrays: Mapping[str, Any], actor: NetworkFactory | None) -> Policy:
    """The inverse of `to_arrays`, given the user's `actor` if the policy was trained with one."""
    if "network" not in arrays:
        arrays = _from_numbered_layers(arrays)
    sizes = json.loads(arrays["network"].item())
    module = network(actor, tuple(sizes["hidden_sizes"]), sizes["outputs"], sizes["memory_size"])
    weights = {name: jnp.asarray(arrays[name]) for name in arrays if name.startswith("params/")}
    moments = None
    if "mean" in arrays:
        moments = Moments(*(jnp.asarray(arrays[name]) for name in Moments._fields))
    actions: Actions = Discrete(sizes["outputs"])
    if "low" in arrays:
        low, high = jnp.asarray(arrays["low"]), jnp.asarray(arrays["high"])
        actions = Continuous(low, high, bool(arrays.get("by_mean", False)))
    shapes = tuple(map(tuple, json.loads(arrays["obs_shapes"].item())))
    view = View.from_json(json.loads(arrays["view"].item())) if "view" in arrays else View()
    params = traverse_util.unflatten_dict(weights, sep="/")
    is_sampled = bool(arrays.get("is_sampled", False))
    return Policy(params, moments, actions, module, shapes, view, is_sampled)


def by_path(tree: Any) -> dict[str, Any]:
    """The arrays of any pytree, such as another agent's policy."""
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _from_numbered_layers(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Older folders hold our MLP as kernel_0, bias_0, kernel_1 and so on."""
    depths = range(sum(name.startswith("kernel_") for name in arrays))
    *hidden_sizes, outputs = (arrays[f"bias_{depth}"].shape[-1] for depth in depths)
    sizes = {"hidden_sizes": hidden_sizes, "outputs": outputs, "memory_size": 0}
    weights = {
        f"params/Dense_{depth}/{part}": arrays[f"{part}_{depth}"]
        for depth in depths
        for part in ("kernel", "bias")
    }
    return dict(arrays) | weights | {"network": np.array(json.dumps(sizes))}
