"""The docs' tables and figures, made from the files in `analysis/results` alone."""
