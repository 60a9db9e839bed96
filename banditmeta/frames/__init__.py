"""From a table in the user's own columns to features, for logs and for arms alike."""

from banditmeta.frames.arms import encode_arms
from banditmeta.frames.layout import DataWarning, Layout
from banditmeta.frames.logs import encode_logs

__all__ = ["DataWarning", "Layout", "encode_arms", "encode_logs"]
