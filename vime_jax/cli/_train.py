"""`vime-jax train`."""

from typing import Any

from vime_jax import experiment
from vime_jax.cli._flags import sweep_settings
from vime_jax.cli._outcome import conclude


def run(dry_run: bool = False, **flags: Any) -> None:
    flags.update(sweep_settings(flags.pop("sweep", [])))
    if dry_run:
        # It loads the agents at once, which training does only when its folder can be resumed.
        from vime_jax.cli._dry_run import print_plan

        print_plan(**flags)
    else:
        conclude(*experiment.train(**flags))
