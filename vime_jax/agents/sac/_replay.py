"""The replay buffer: flashbax's, with a state that any serialiser can store."""

from typing import Any, NamedTuple

import flashbax
import jax
import jax.numpy as jnp
from flashbax.buffers.trajectory_buffer import TrajectoryBufferState

from vime_jax._bits import pack_bits, unpack_bits
from vime_jax._settings import Default
from vime_jax.agents.sac._config import Config
from vime_jax.agents.sac._frames import Frames
from vime_jax.agents.sac._state import Step

_FEWEST_BITS_PACKED = 32
_FEWEST_BYTES_STORED_ONCE = 64
_AUTO_BYTES = 256_000_000


def chosen_capacity(config: Config) -> int | None:
    return None if isinstance(config.buffer_size, Default) else config.buffer_size


def auto_capacity(config: Config, num_envs: int) -> int:
    return max(262_144, 1024 * num_envs if config.follow_envs else 0)


class Slots(NamedTuple):
    """Places in the buffer: which environment's ring, and where on it."""

    env: jax.Array
    time: jax.Array


class Replay:
    """A ring of steps like `example` for each environment, sampled as windows of consecutive steps.

    A step's arrays lie side by side in one row for each dtype, so that adding and sampling take a
    few kernels. Add before sampling: the other order makes XLA copy the whole buffer every step.

    Sampled observations may be packed, or be references to frames. Pass those that you need through
    `observations`.

    Attributes:
        capacity: The steps that are kept, if the run is long enough.
        shape: The environments, and the steps in each one's ring.
    """

    def __init__(
        self, config: Config, example: Step, num_envs: int, iterations: int | None = None
    ) -> None:
        self._config, self._window = config, config.n_step
        self._obs = example.obs
        self._packed_obs = jax.eval_shape(lambda obs: self._pack(obs, ()), example.obs)
        obs_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self._packed_obs))
        fitting = max(_AUTO_BYTES // obs_bytes, config.batch_size, num_envs)
        self.capacity = chosen_capacity(config) or min(auto_capacity(config, num_envs), fitting)
        length = max(self.capacity // num_envs, self._window)
        self._frames, stored = None, self._packed_obs
        if config.store_once and obs_bytes >= _FEWEST_BYTES_STORED_ONCE:
            self._frames = Frames.for_steps(length, iterations)
            stored = jax.ShapeDtypeStruct((2,), jnp.uint32)
        self._stored = example._replace(obs=stored, next_obs=stored)
        # With a slot to spare a shortened ring never wraps, so a longer run can extend it.
        self._length = length if iterations is None else min(length, iterations + self._window)
        self.shape = (num_envs, self._length)

    def init(self) -> dict[str, Any]:
        blank = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), self._stored)
        # flashbax may leave the memory unwritten, and its index is weakly typed, which a restored
        # state's would not be.
        empty = dict(self._rings(1, 1).init(_to_rows(blank, ())), current_index=jnp.zeros((), int))
        frames = self._frames.init(self._packed_obs, self.shape[0]) if self._frames else {}
        return jax.tree.map(jnp.zeros_like, empty) | frames

    def add(self, buffer: dict[str, Any], steps: Step) -> dict[str, Any]:
        count = len(steps.valid)
        obs, next_obs = self._pack((steps.obs, steps.next_obs), (count,))
        if self._frames:
            buffer, obs, next_obs = self._frames.add(
                buffer, obs, next_obs, steps.valid, steps.ended
            )
        rows = _to_rows(steps._replace(obs=obs, next_obs=next_obs), (count, 1))
        return buffer | _scatter(buffer, rows)

    def sample(
        self, key: jax.Array, buffer: dict[str, Any], shape: tuple[int, int] | None = None
    ) -> Step:
        """Steps in the `shape` [batch, window], by default the config's. Some are not `valid`."""
        rings = TrajectoryBufferState(
            experience=buffer["experience"],
            current_index=buffer["current_index"],
            is_full=buffer["is_full"],
        )
        sampler = self._rings(*shape or (self._config.batch_size, self._window))
        return self._steps(buffer, sampler.sample(rings, key).experience)

    def read(self, buffer: dict[str, Any], starts: Slots) -> Step:
        """Like `sample`, for the windows that begin at `starts`."""
        times = (starts.time[:, None] + jnp.arange(self._window)) % self._length
        rows = jax.tree.map(lambda ring: ring[starts.env[:, None], times], buffer["experience"])
        return self._steps(buffer, rows)

    def windows_held(self, buffer: dict[str, Any]) -> jax.Array:
        """How many whole windows each ring holds, or 1 while it holds none."""
        steps = jnp.where(buffer["is_full"], self._length, buffer["current_index"])
        return jnp.maximum(steps - self._window + 1, 1)

    def start(self, buffer: dict[str, Any], age: jax.Array) -> jax.Array:
        """Where on a ring the window begins that is `age` steps older than the newest."""
        newest = buffer["current_index"] - self._window
        return (jnp.where(buffer["is_full"], newest, jnp.maximum(newest, 0)) - age) % self._length

    def latest(self, buffer: dict[str, Any]) -> Slots:
        """Where the last `add` wrote."""
        envs = jnp.arange(self.shape[0])
        return Slots(envs, jnp.full_like(envs, (buffer["current_index"] - 1) % self._length))

    def observations(self, buffer: dict[str, Any], stored: Any) -> Any:
        """Sampled observations, as the environment gave them."""

        def unpack(leaf: jax.Array, like: jax.Array) -> jax.Array:
            if not self._is_packed(like.dtype, like.size):
                return leaf
            return unpack_bits(leaf, like.size).reshape(leaf.shape[:-1] + like.shape)

        if self._frames:
            stored = self._frames.read(buffer, stored, self._packed_obs)
        return jax.tree.map(unpack, stored, self._obs)

    def _rings(self, batch_size: int, window: int) -> Any:
        return flashbax.make_trajectory_buffer(
            add_batch_size=self.shape[0],
            sample_batch_size=batch_size,
            sample_sequence_length=window,
            period=1,
            min_length_time_axis=window,
            max_length_time_axis=self._length,
        )

    def _steps(self, buffer: dict[str, Any], rows: dict[str, jax.Array]) -> Step:
        steps = _from_rows(rows, self._stored)
        if self._frames:
            return steps._replace(valid=steps.valid & self._frames.is_held(buffer, steps.obs))
        return steps

    def _pack(self, obs: Any, batch_shape: tuple[int, ...]) -> Any:
        def pack(leaf: jax.Array) -> jax.Array:
            flat = leaf.reshape(*batch_shape, -1)
            return pack_bits(flat) if self._is_packed(leaf.dtype, flat.shape[-1]) else leaf

        return jax.tree.map(pack, obs)

    def _is_packed(self, dtype: Any, size: int) -> bool:
        return self._config.pack_booleans and dtype == jnp.bool and size >= _FEWEST_BITS_PACKED


def _scatter(buffer: dict[str, Any], rows: dict[str, jax.Array]) -> dict[str, Any]:
    """flashbax's `add`, but as a true scatter, which naming the slot twice makes it.

    XLA repeats a slice update inside the sampling kernel, at the price of copying the buffer.
    benchmarks/replay.py measures that.
    """
    index, rings = buffer["current_index"], buffer["experience"]
    twice = jnp.stack([index, index])
    following = (index + 1) % jax.tree.leaves(rings)[0].shape[1]
    return {
        "experience": jax.tree.map(lambda ring, row: ring.at[:, twice].set(row), rings, rows),
        "current_index": following,
        "is_full": buffer["is_full"] | (following == 0),
    }


def _to_rows(steps: Step, batch_shape: tuple[int, ...]) -> dict[str, jax.Array]:
    columns: dict[str, list[jax.Array]] = {}
    for leaf in jax.tree.leaves(steps):
        columns.setdefault(leaf.dtype.name, []).append(leaf.reshape(*batch_shape, -1))
    return {name: jnp.concatenate(parts, axis=-1) for name, parts in columns.items()}


def _from_rows(rows: dict[str, jax.Array], example: Step) -> Step:
    taken = dict.fromkeys(rows, 0)

    def take(like: jax.Array) -> jax.Array:
        name = like.dtype.name
        start, taken[name] = taken[name], taken[name] + like.size
        return rows[name][..., start : taken[name]].reshape(rows[name].shape[:2] + like.shape)

    return jax.tree.map(take, example)
