"""One page, with its tables and figures, from any run directories."""
