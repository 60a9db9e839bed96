"""Updating a prior from new rows: its `items` if it has ids, and otherwise its `population`."""
