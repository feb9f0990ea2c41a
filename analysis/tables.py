"""A page asks for a table between `<!-- table: NAME -->` and `<!-- end -->`."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from analysis import (
    environment_tables,
    equivalence_tables,
    experiment_tables,
    instrument_tables,
    length_claims,
    length_tables,
    pretrained_claims,
    pretrained_tables,
    proof_tables,
    qian_claims,
    reference,
    round_tables,
    scheme_tables,
    speed_tables,
    state_claims,
    state_tables,
    variant_tables,
    xu_claims,
)
from analysis.claim import Claim
from analysis.common import markdown_table


def _commands(claim: Claim) -> str:
    return ", ".join(f"`{command}`" for command in claim.command.splitlines())


def _claims(claims: Callable[[], Iterable[Claim]]) -> str:
    rows = (
        [x.claim, x.paper, ours, x.seeds, f"**{x.verdict}**", _commands(x)]
        for x in claims()
        for ours in [x.ours and f"[{x.ours}](../analysis/results/{x.section})"]
    )
    header = ["Claim", "The paper", "Ours", "Seeds that fit", "Verdict", "`arith-jax`"]
    return markdown_table(header, rows)


_CLAIMS = {
    "xu_claims": xu_claims.claims,
    "qian_claims": qian_claims.claims,
    "pretrained_claims": pretrained_claims.claims,
    "length_claims": length_claims.claims,
    "round_claims": round_tables.claims,
    "state_claims": state_claims.claims,
}
_MODULES = (
    environment_tables,
    equivalence_tables,
    experiment_tables,
    instrument_tables,
    length_tables,
    pretrained_tables,
    proof_tables,
    round_tables,
    scheme_tables,
    speed_tables,
    state_tables,
    variant_tables,
)
TABLES = {make.__name__: make for x in _MODULES for make in x.TABLES}
TABLES |= {name: functools.partial(_claims, claims) for name, claims in _CLAIMS.items()}
TABLES |= reference.TABLES
_BLOCK = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def pages(root: Path) -> list[Path]:
    """Returns every Markdown page of the checkout."""
    folders = "", "docs", "benchmarks", "analysis/results"
    return [page for folder in folders for page in sorted((root / folder).glob("*.md"))]


def fill(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + TABLES[block[2]]() + block[3], page)
