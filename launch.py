"""The same as `arith-jax train`."""

import sys

from arith_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
