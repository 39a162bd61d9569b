"""Which device holds which part of an experiment."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from vime_jax.config._experiment import ExperimentConfig

_AXIS = "devices"


class Placement:
    """Either each device trains some of the runs, or all of them share every run.

    Attributes:
        slots: The runs, and enough repeats of the last to give each device equally many.
        env_sharding: For the agent, if the devices share the runs.
    """

    def __init__(self, config: ExperimentConfig) -> None:
        devices, self._by_run = jax.devices(), config.shard == "runs"
        if self._by_run and jax.process_count() == 1:
            devices = devices[: config.run_count]
        self.mesh = Mesh(np.array(devices), (_AXIS,))
        self.replicated = NamedSharding(self.mesh, P())
        split = NamedSharding(self.mesh, P(_AXIS))
        self._of_runs = split if self._by_run else self.replicated
        self.env_sharding = None if self._by_run else split
        self.slots = config.run_count + (-config.run_count % len(devices) if self._by_run else 0)
        sizes = {"num_envs": config.num_envs}
        if config.agent == "sac":
            sizes["sac.batch_size"] = config.sac.batch_size
        for name, size in sizes.items():
            if not self._by_run and size % len(devices):
                raise ValueError(
                    f"with shard = envs, {name} ({size}) must be a multiple of the "
                    f"{len(devices)} devices"
                )

    def over_runs(self, function: Callable[..., Any], shared: int = 0) -> Callable[..., Any]:
        """`function` for all the runs. Its first `shared` arguments are the same for each."""

        def batched(*arguments: Any) -> Any:
            common, own = arguments[:shared], arguments[shared:]
            if len(jax.tree.leaves(own)[0]) > 1:
                return jax.vmap(lambda own: function(*common, *own))(own)
            # One run alone compiles and trains faster without vmap.
            result = function(*common, *jax.tree.map(lambda leaf: leaf[0], own))
            return jax.tree.map(lambda leaf: leaf[None], result)

        def sharded(*arguments: Any) -> Any:
            specs = (P(),) * shared + (P(_AXIS),) * (len(arguments) - shared)
            return jax.shard_map(
                batched, mesh=self.mesh, in_specs=specs, out_specs=P(_AXIS), check_vma=False
            )(*arguments)

        return sharded if self._by_run and self.mesh.size > 1 else batched

    def shape_of_runs(self, leaf: Any, sharding: NamedSharding | None = None) -> Any:
        shape = (self.slots, *leaf.shape)
        return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=sharding or self._of_runs)

    def state_shapes(self, one_run: Any, has_env_axis: Any) -> Any:
        """The shapes and shardings of all the runs' state."""
        of_envs = None if self._by_run else NamedSharding(self.mesh, P(None, _AXIS))
        return jax.tree.map(
            lambda leaf, split: self.shape_of_runs(leaf, of_envs if split else None),
            one_run,
            has_env_axis,
        )

    def put(self, values: np.ndarray) -> jax.Array:
        """One value for each run, on the devices."""
        padded = np.pad(values, (0, self.slots - len(values)), "edge")
        return jax.make_array_from_callback(padded.shape, self._of_runs, padded.__getitem__)
