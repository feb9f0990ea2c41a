"""How a problem is written."""

from arith_jax.formats.aligned import Aligned
from arith_jax.formats.base import Format
from arith_jax.formats.calls import Calls
from arith_jax.formats.padded import Padded
from arith_jax.formats.plain import Plain
from arith_jax.formats.references import Referenced
from arith_jax.formats.running import Running
from arith_jax.formats.steps import CoarseSteps, FineSteps
from arith_jax.formats.tagging import Tagging
from arith_jax.formats.template import Template
from arith_jax.formats.tutors import OpenTutor, Tutor

FORMATS: dict[str, type[Format]] = {
    "padded": Padded,
    "aligned": Aligned,
    "plain": Plain,
    "template": Template,
    "coarse_steps": CoarseSteps,
    "fine_steps": FineSteps,
    "calls": Calls,
    "references": Referenced,
    "tutor": Tutor,
    "open_tutor": OpenTutor,
    "tagging": Tagging,
    "running": Running,
}
