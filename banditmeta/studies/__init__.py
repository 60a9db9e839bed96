"""Studies: the grid of settings, parallel runs, and stored results."""
