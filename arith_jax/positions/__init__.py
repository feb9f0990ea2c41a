"""Position schemes, one to a file. `registry.py` names them."""
