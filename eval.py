"""The same as `arith-jax eval`."""

import sys

from arith_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
