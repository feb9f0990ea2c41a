"""A page asks for a table between `<!-- table: NAME -->` and `<!-- end -->`."""

import re

from analysis import equivalence_tables, length_tables, speed_tables

TABLES = {
    make.__name__: make
    for module in (equivalence_tables, length_tables, speed_tables)
    for make in module.TABLES
}
_BLOCK = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + TABLES[block[2]]() + block[3], page)
