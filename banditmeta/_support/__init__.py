"""Plumbing: checks of input, files, threads, progress, and stacks of small matrices."""
