"""From users' files and frames to `TaskLogs`. Nothing here learns."""
