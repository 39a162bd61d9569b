"""Proximal policy optimisation, with a value head each for task reward and bonus."""
