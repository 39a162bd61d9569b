"""`vime-jax train --dry-run`."""

from typing import Any

from vime_jax.config._experiment import describe_point
from vime_jax.experiment._commands import plan
from vime_jax.experiment._program import estimate_memory
from vime_jax.experiment._study import Patterns, matches


def print_plan(config: str | None = None, only: Patterns = (), **settings: Any) -> None:
    groups = [group for group in plan(config, settings)[0] if matches(group.name, only)]
    sizes = []
    for group in groups:
        swept = describe_point(group.config.sweep)
        runs = f"{group.config.run_count:,} run(s) of {group.config.steps:,} steps"
        if swept:
            runs += f" over {swept}"
        print(f"{group.name}: {runs}", end="")
        try:
            sizes.append(estimate_memory(group.config))
            print(f", in about {sizes[-1] / 1e6:,.0f} MB.", flush=True)
        except ValueError as error:
            print(f", which would fail here: {error}", flush=True)
    total, most = sum(group.config.run_count for group in groups), max(sizes, default=0)
    print(f"{total:,} run(s) in {len(groups):,} program(s); at most {most / 1e6:,.0f} MB at once.")
    if len(sizes) < len(groups):
        raise ValueError(f"{len(groups) - len(sizes)} of the programs would fail here")
