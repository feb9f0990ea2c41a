"""A page asks for a table between `<!-- table: NAME -->` and `<!-- end -->`."""

import re

from analysis import (
    environment_tables,
    equivalence_tables,
    experiment_tables,
    instrument_tables,
    length_tables,
    pretrained_claims,
    pretrained_tables,
    qian_claims,
    speed_tables,
    variant_tables,
    xu_claims,
)
from analysis.common import markdown_table


def claims() -> str:
    rows = (
        [f"{paper}: {x.claim}", x.paper, x.ours, f"**{x.verdict}**", f"`{x.command}`"]
        for paper, module in (("Xu", xu_claims), ("Qian", qian_claims), ("Qian", pretrained_claims))
        for x in module.claims()
    )
    return markdown_table(["Claim", "The paper", "Ours", "Verdict", "`arith-jax`"], rows)


_MODULES = (
    environment_tables,
    equivalence_tables,
    experiment_tables,
    instrument_tables,
    length_tables,
    pretrained_tables,
    speed_tables,
    variant_tables,
)
TABLES = {"claims": claims} | {make.__name__: make for x in _MODULES for make in x.TABLES}
_BLOCK = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + TABLES[block[2]]() + block[3], page)
