"""From stored pieces to tables, figures and one HTML page."""
