"""The settings of an experiment. They load without JAX, so that `--help` is quick."""
