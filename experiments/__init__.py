"""The studies and scripts behind every published number: `python -m experiments [NAME ...]`."""
