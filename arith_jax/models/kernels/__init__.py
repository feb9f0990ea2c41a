"""Kernels, which are faster ways to compute `attention.attend`.

`tests/models/test_kernels.py` checks that each kernel gives the same results as `attend`.
"""
