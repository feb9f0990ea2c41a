"""The `arith-jax` command."""
