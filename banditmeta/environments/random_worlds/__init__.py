"""The worlds of the survey. They share no code with the model, and none of them is exactly what it assumes."""

from banditmeta.environments.random_worlds.axes import ABOUT_AXES, AXES, RandomWorld

__all__ = ["ABOUT_AXES", "AXES", "RandomWorld"]
