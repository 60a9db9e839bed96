"""From a table in the user's own columns to features, for logs and for arms alike."""
