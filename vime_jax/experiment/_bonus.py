"""A run's bonus, with all that it has learned, out of a checkpoint."""

from typing import Any

import jax

from vime_jax.bonuses import Bonus
from vime_jax.experiment._task import Task
from vime_jax.runs import _checkpoints, _folder, _storage, _stored, _study_folder


def load_bonus(folder: _folder.PathLike, run: int = 0) -> tuple[Bonus, Any]:
    """One run's bonus and its state, from the newest checkpoint.

    They are as in training, so they can score and be updated. VIME's can also `vj.predict`. Your
    own bonus must still be importable.

    Args:
        folder: A run folder or a study.
        run: The run's number, as for `load_policy`.
    """
    path, index = _study_folder.locate(folder, run)
    path, config = _stored.open_run(path)
    (seed, point), task = config.runs()[index], Task(config)
    if (bonus := task.bonus(point)) is None:
        raise ValueError(f"run {run} of {folder} was trained without a bonus")
    state = jax.eval_shape(task.agent(seed, point).init, jax.random.key(0))
    if getattr(state, "bonus", None) is None:
        raise ValueError(f"{config.agent} does not keep the bonus's state as its state's `bonus`")
    checkpoint = _checkpoints.require_newest(path)
    runs = jax.tree.map(lambda leaf: leaf.update(shape=(1, *leaf.shape)), state)
    _, stored = _checkpoints.read_progress(checkpoint, _storage.layout(runs, config.run_count))
    like = {"bonus": state.bonus}
    found = _storage.read_one_run(checkpoint / _checkpoints.STATE, like, index, stored)
    return bonus, found["bonus"]
