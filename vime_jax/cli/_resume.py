"""`vime-jax resume`."""

from typing import Any

from vime_jax import experiment
from vime_jax.cli._outcome import conclude


def run(**flags: Any) -> None:
    conclude(*experiment.resume(**flags))
