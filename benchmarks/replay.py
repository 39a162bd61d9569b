"""Why the replay buffer has an `add` of its own: SAC's rate with it, and with flashbax's.

    python benchmarks/replay.py

The difference shows only within the whole loop, so this one script swaps a part of the agent.
"""

from unittest import mock

from flashbax.buffers.trajectory_buffer import TrajectoryBufferState, add
from measuring import record, spread

import vime_jax as vj
from vime_jax.bench import side_by_side, training

SETTINGS = {"env": "Pendulum-v1", "bonus": "none", "sac.buffer_size": 1_000_000}


def flashbax_add(buffer, rows):
    return dict(add(TrajectoryBufferState(**buffer), rows))


def main():
    ours = training(SETTINGS)

    def advance(state, repeats):
        with mock.patch.object(vj.agents.sac._replay, "_scatter", flashbax_add):
            return ours.advance(state, repeats)

    scattered, sliced = side_by_side([ours, ours._replace(advance=advance)], 9, 0.5).T
    print(f"ours: {spread(scattered)} steps/s, {spread(scattered / sliced)} times flashbax's")
    record("replay", {"per_second": {"ours": scattered, "flashbax": sliced}})


if __name__ == "__main__":
    main()
