"""A bonus for an ordinary Python loop, such as one over Gymnasium."""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from vime_jax._arrays import without_wrapping
from vime_jax._random import light_key, ordinary_keys
from vime_jax._settings import number
from vime_jax.bonuses import Bonus, Transition, start_episodes, step_episodes
from vime_jax.bonuses._features import leading_shape
from vime_jax.bonuses._state import shapes_in_format_1

_FORMAT = 2


class StatefulBonus:
    """A bonus that holds its own state and key, and takes and returns NumPy arrays.

    Its methods take one transition, or a batch with any leading axes. The state is updated in
    place, and batches are padded to a power of two, so that few shapes are ever compiled.

    Args:
        bonus: Any `Bonus`.
        example: One unbatched transition.
        seed: For the model's initial weights and its noise.
        num_envs: For an episodic bonus, the environments of which each `update` brings one step.

    Attributes:
        state: The bonus's state. The next `update` overwrites its arrays.
        metrics: The diagnostics of the latest `update`.
        factor: The episodic factors within the latest `update`'s result. To relabel a transition
            later, keep its factor and multiply `score` by it.
    """

    def __init__(
        self, bonus: Bonus, example: Transition, seed: int = 0, *, num_envs: int = 1
    ) -> None:
        def update(key: jax.Array, calls: jax.Array, state: Any, *batch: Any) -> Any:
            return bonus.update(_key_for(key, calls), state, *batch)

        def score(key: jax.Array, calls: jax.Array, state: Any, *batch: Any) -> jax.Array:
            return bonus.score(_key_for(key, calls), state, *batch)

        def follow(key: jax.Array, calls: jax.Array, *arguments: Any, **flags: Any) -> Any:
            return step_episodes(bonus, _key_for(key, calls), *arguments, **flags)

        self._follow = jax.jit(follow)
        self._update, self._score = jax.jit(update, donate_argnums=2), jax.jit(score)
        self._bonus, self._example = bonus, _as_arrays(*example)
        self._key, init_key = jax.random.split(jax.random.PRNGKey(seed))
        self._calls, self._format = 0, _FORMAT
        self.state: Any = jax.tree.map(jnp.copy, bonus.init(init_key, self._example))
        self._shapes = jax.eval_shape(lambda: self.state)
        self.metrics: dict[str, Any] = {}
        self._num_envs = number("num_envs", num_envs, int, at_least=1)
        self._memory = start_episodes(bonus, self.state, _padded(self._num_envs))
        self._is_episodic = getattr(bonus, "episodic", None) is not None
        self.factor = np.ones((), np.float32)

    def update(
        self, obs: Any, action: Any, next_obs: Any, mask: Any = None, *, ended: Any = None
    ) -> np.ndarray:
        """Learn from fresh transitions, and return their bonus from before learning.

        An episodic bonus needs `ended`: whether each transition was the last of its episode.
        """
        shape, batch, mask = self._pad(_as_arrays(obs, action, next_obs), mask)
        if self._is_episodic:
            self._follow_episodes(shape, batch, mask, ended)
        self.state, info = self._update(self._key, self._count(), self.state, batch, mask)
        self.metrics = info.metrics
        if self.metrics.get("outliers", 0):
            warnings.warn("an outlier was kept out of the bonus's model and scales", stacklevel=2)
        paid = _unpad(info.bonus, shape)
        return self.factor * paid if self._is_episodic else paid

    def score(self, obs: Any, action: Any, next_obs: Any, mask: Any = None) -> np.ndarray:
        """The bonus of any transitions, such as a replay batch, without learning from them."""
        shape, *batch = self._pad(_as_arrays(obs, action, next_obs), mask)
        return _unpad(self._score(self._key, self._count(), self.state, *batch), shape)

    def to_bytes(self) -> bytes:
        """Everything needed to continue exactly, to store beside the host's checkpoint."""
        return serialization.to_bytes(self._saved())

    def load_bytes(self, data: bytes) -> None:
        """Continue from `to_bytes` of a bonus that was built with the same settings.

        Bytes of format 1 hold no exact beliefs, so `vime()` goes on paying them the network's gain.
        """
        try:
            stored = serialization.msgpack_restore(data)
            version = stored["format"]
            shapes = self._shapes
            if version == 1:
                shapes = shapes_in_format_1(self._bonus, self._example)
            expected = self._saved() | {"state": shapes}
            saved = serialization.from_state_dict(expected, stored) if version <= _FORMAT else {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"these bytes do not hold a bonus like this one: {error}") from error
        if version > _FORMAT:
            raise ValueError(f"these bytes have format {version}; upgrade vime_jax")
        for (path, new), old in zip(
            jax.tree.leaves_with_path(saved), jax.tree.leaves(expected), strict=True
        ):
            if np.shape(new) != np.shape(old):
                raise ValueError(
                    f"{jax.tree_util.keystr(path)} was saved with shape {np.shape(new)}, and this "
                    f"bonus needs {np.shape(old)}"
                )
        self.state, self._key = jax.tree.map(jnp.array, (saved["state"], saved["key"]))
        self._calls, self._format = saved["calls"], version
        self._memory = jax.tree.map(jnp.array, saved.get("memory"))

    def _saved(self) -> dict[str, Any]:
        saved = {
            "format": self._format,
            "state": self.state,
            "key": self._key,
            "calls": self._calls,
        }
        if self._is_episodic:
            saved["memory"] = self._memory
        return saved

    def _follow_episodes(self, shape: tuple[int, ...], batch: Any, mask: Any, ended: Any) -> None:
        if math.prod(shape) != self._num_envs:
            raise ValueError(
                f"an episodic bonus takes one step of its num_envs={self._num_envs} environments "
                f"at a time, got leading shape {shape}"
            )
        if ended is None or np.shape(ended) != shape:
            raise ValueError(f"an episodic bonus needs ended=, with the leading shape {shape}")
        ended = np.pad(np.ravel(ended).astype(bool), (0, len(mask) - self._num_envs))
        self._memory, factor = self._follow(
            self._key, self._count(), self.state, self._memory, batch, ended=ended, mask=mask
        )
        self.factor = _unpad(factor, shape)

    def _count(self) -> np.uint32:
        self._calls += 1
        return np.uint32(self._calls % 2**32)

    def _pad(self, batch: Transition, mask: Any) -> tuple[tuple[int, ...], Transition, np.ndarray]:
        shape = leading_shape(self._example, batch)
        mask = np.ones(shape, bool) if mask is None else np.asarray(mask, bool)
        if mask.shape != shape:
            raise ValueError(f"mask must have the leading shape {shape}, got {mask.shape}")
        rows = math.prod(shape)
        size = _padded(rows)

        def pad(leaf: np.ndarray) -> np.ndarray:
            padded = np.zeros((size, *leaf.shape[len(shape) :]), leaf.dtype)
            padded[:rows] = leaf.reshape(rows, *padded.shape[1:])
            return padded

        return shape, jax.tree.map(pad, batch), pad(mask)


def _padded(rows: int) -> int:
    return 1 << max(rows - 1, 0).bit_length()


def _as_arrays(*parts: Any) -> Transition:
    def is_array(node: Any) -> bool:
        return isinstance(node, list)

    return without_wrapping(jax.tree.map(np.asarray, Transition(*parts), is_leaf=is_array))


def _key_for(key: jax.Array, calls: jax.Array) -> jax.Array:
    return ordinary_keys(jax.random.fold_in(light_key(key), calls))


def _unpad(values: jax.Array, shape: tuple[int, ...]) -> np.ndarray:
    return np.array(values)[: math.prod(shape)].reshape(shape)
