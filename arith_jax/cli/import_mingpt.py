"""`arith-jax import-mingpt`, the first release's name for `import`."""

import dataclasses

from arith_jax.cli import importing

COMMAND = dataclasses.replace(
    importing.COMMAND,
    argument="FILE",
    examples=("arith-jax import-mingpt model_s2.pt --task=add --workdir=runs/model_s2",),
)
