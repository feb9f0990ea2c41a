"""One page, with its tables and figures, from any run directories."""

ATTENDED = 3
"""By default, this many settings get figures of their attention, each of which loads a run."""
