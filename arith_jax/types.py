"""Types and constants that every part of the package shares."""

import os
from typing import Any

Params = dict[str, Any]
"""A model's weights, nested by module as Flax holds them."""
PathLike = str | os.PathLike[str]
NO_TOKEN = -1
"""Padding in a token array, and "the model's turn" in an environment's reply."""
