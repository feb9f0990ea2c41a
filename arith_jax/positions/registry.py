"""The built-in position schemes, under the names that `model.position` takes."""

from arith_jax.positions.abacus import Abacus
from arith_jax.positions.absolute import Absolute
from arith_jax.positions.alibi import Alibi, HardAlibi
from arith_jax.positions.base import PositionScheme
from arith_jax.positions.column import Column
from arith_jax.positions.cope import Cope
from arith_jax.positions.coupled import Coupled
from arith_jax.positions.deberta import Deberta
from arith_jax.positions.fire import Fire
from arith_jax.positions.forgetting import Forgetting
from arith_jax.positions.marker import Marker
from arith_jax.positions.none import NoPositions
from arith_jax.positions.path import Path
from arith_jax.positions.randomized import Randomized
from arith_jax.positions.rope import Rope
from arith_jax.positions.sinusoidal import Sinusoidal
from arith_jax.positions.stick_breaking import StickBreaking
from arith_jax.positions.t5 import T5

POSITIONS: dict[str, type[PositionScheme]] = {
    "none": NoPositions,
    "absolute": Absolute,
    "sinusoidal": Sinusoidal,
    "t5": T5,
    "deberta": Deberta,
    "rope": Rope,
    "alibi": Alibi,
    "fire": Fire,
    "randomized": Randomized,
    "marker": Marker,
    "coupled": Coupled,
    "abacus": Abacus,
    "column": Column,
    "hard_alibi": HardAlibi,
    "cope": Cope,
    "forgetting": Forgetting,
    "stick_breaking": StickBreaking,
    "path": Path,
}
