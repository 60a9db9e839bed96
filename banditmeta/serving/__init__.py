"""From a prior and users' tables to a file of recommendations: `events` reads, and `recommending` writes."""
