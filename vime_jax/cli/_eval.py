"""`vime-jax eval`."""

import numpy as np

from vime_jax.cli._printing import NO_SCORE, print_points, run_name
from vime_jax.experiment._evaluate import Evaluation, evaluate_folder
from vime_jax.experiment._log import describe_broken
from vime_jax.experiment._pictures import save_gif, save_visits


def run(
    folder: str,
    episodes: int,
    seed: int,
    gif: str | None = None,
    visits: str | None = None,
    **drawn: int,
) -> None:
    if drawn and gif is None and visits is None:
        raise ValueError("--run chooses the run that --gif or --visits draws; give --gif too")
    if visits is not None:
        path = save_visits(folder, visits, seed=seed, episodes=episodes, **drawn)
        print(f"Drew the visits in {path}")
    if gif is not None:
        print(f"Drew an episode in {save_gif(folder, gif, seed=seed, **drawn)}")
    evaluation = evaluate_folder(folder, episodes, seed)
    _print_returns(evaluation)
    # As in `train`, divergence is a result, and broken episodes are not.
    if evaluation.is_sound.all() and not np.isfinite(evaluation.returns).any():
        raise ValueError(NO_SCORE)


def _print_returns(evaluation: Evaluation) -> None:
    steps = " or ".join(f"{count:,}" for count in evaluation.env_steps)
    print(f"The policies after {steps} steps:")
    means = []
    for index, (seed, point) in enumerate(evaluation.runs):
        episodes = evaluation.returns[index]
        kept, outcome = episodes[np.isfinite(episodes)], "no score"
        if kept.size:
            outcome = f"return {kept.mean():.4g} ± {kept.std():.2g} in {kept.size} episodes"
        if not evaluation.is_sound[index]:
            outcome = "diverged"
        elif kept.size < episodes.size:
            outcome += f"; {describe_broken(episodes.size - kept.size)}"
        print(f"Run {index}, {run_name(seed, point)}: {outcome}.")
        means.append((point, kept.mean() if kept.size else None))
    print_points(means)
