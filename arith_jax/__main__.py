"""`python -m arith_jax` is `arith-jax`."""

import sys

from arith_jax.cli.main import main

sys.exit(main())
