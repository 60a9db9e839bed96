"""Logs, their schema and their items, as inert values; and splits of them."""
