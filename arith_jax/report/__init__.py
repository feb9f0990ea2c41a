"""One page, with its tables and figures, from any run directories."""

ATTENDED = 3
"""The default number of settings that get attention figures. Each such figure loads a run."""
