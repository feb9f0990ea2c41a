"""The hash of a user's piece changes whenever an edit could change what the piece computes."""

import sys

import pytest

from arith_jax.config.schema import make_config
from arith_jax.storage.identity import changes, own_code

PIECE = "\ndef loss(logits, targets):\n    return helper()\n"
HELPER = "def helper():\n    return {n}\n"
TABLE = "TABLE = {{}}\ndef helper():\n    return TABLE['a']()\n"
REGISTER = "def register(f):\n    TABLE[f.__name__] = f\n    return f\n"
OPTIONS = "class Options:\n    n = 0\nOPTIONS = Options()\ndef helper():\n    return OPTIONS.n\n"
SETTER = "N = 0\ndef configure(n):\n    global N\n    N = n\ndef helper():\n    return N\n"
INDENTED = "    def helper():\n        return {n}\n"
# Each has the text above the piece, and the text of the module `own_helpers`.
WAYS = {
    "imported under try": (
        "try:\n    from own_helpers import helper\nexcept ImportError:\n    pass",
        HELPER,
    ),
    "imported under if": ("if True:\n    from own_helpers import *", HELPER),
    "defined under try": (f"try:\n{INDENTED}finally:\n    pass", ""),
    "defined under if": (f"if __name__ != '__main__':\n{INDENTED}", ""),
    "defined under with": (f"import contextlib\nwith contextlib.nullcontext():\n{INDENTED}", ""),
    "defined in a guard's else": (f"if __name__ == '__main__':\n    pass\nelse:\n{INDENTED}", ""),
    "registered": (f"{TABLE}{REGISTER}@register\ndef a():\n    return {{n}}", ""),
    "registered elsewhere": (
        "from own_helpers import helper, register\n@register\ndef a():\n    return {n}",
        TABLE + REGISTER,
    ),
    "registered by importing": (
        f"{TABLE}{REGISTER}import own_helpers",
        "from own_piece import register\n@register\ndef a():\n    return {n}",
    ),
    "registered with a library's function": (
        "import functools\n@functools.singledispatch\ndef pick(x):\n    return 0\n"
        "@pick.register\ndef _(x: int):\n    return {n}\ndef helper():\n    return pick(1)",
        "",
    ),
    "registered by subclassing": (
        "class Base:\n    def __init_subclass__(cls):\n        Base.last = cls\n"
        "class Sub(Base):\n    n = {n}\ndef helper():\n    return Base.last.n",
        "",
    ),
    "set by a call": (SETTER + "configure({n})", ""),
    "set by a call whose result is kept": (SETTER + "_ = configure({n})", ""),
    "set in another module": ("from own_helpers import configure, helper\nconfigure({n})", SETTER),
    "made by a call": (
        "def make(n):\n    global helper\n    helper = lambda: n\nmake({n})",
        "",
    ),
    "set by setattr": (OPTIONS + "setattr(OPTIONS, 'n', {n})", ""),
    "set through an alias": (OPTIONS + "alias = OPTIONS\nalias.n = {n}", ""),
    "set through an argument": (OPTIONS + "def put(x):\n    x.n = {n}\n_ = put(OPTIONS)", ""),
    "set as a module's attribute": (
        "import own_helpers\nfrom own_helpers import helper\nown_helpers.N = {n}",
        SETTER,
    ),
    "set in a library": (
        "import random\nrandom.seed({n})\nN = random.random()\ndef helper():\n    return N",
        "",
    ),
    "another function of a library": (
        "from math import log{m} as log\ndef helper():\n    return log(7)",
        "",
    ),
    "found by its name": (
        "def a():\n    return {n}\ndef helper():\n    return globals()['a']()",
        "",
    ),
    "imported by its name": (
        "import importlib\nhelper = importlib.import_module('own_helpers').helper",
        HELPER,
    ),
    "made by exec": ("exec('def helper(): return {n}')", ""),
}
UNRELATED = """
import arith_jax
"Some words, {n}."
OTHER = {n}
def get_config():
    config = arith_jax.default_config()
    config.update(steps={n})
    return config
config = get_config()
config.seed = {n}
print(config.seed, {n})
if __name__ == "__main__":
    print(helper(), {n})
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes and imports the two modules. Gives the piece's hash, and what it computes."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(above, helpers, n):
        for name, text in (("own_piece", above + PIECE), ("own_helpers", helpers)):
            (tmp_path / f"{name}.py").write_text(text.format(n=n, m={1: 2, 20: 10}[n]))
            sys.modules.pop(name, None)
        digest = own_code(make_config({"loss": "own_piece:loss"}))
        return digest, sys.modules["own_piece"].loss(None, None)

    return write


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_that_changes_the_result_changes_the_hash(load, way):
    (first, result), again, (edited, other) = (load(*WAYS[way], n) for n in (1, 1, 20))
    assert result != other
    assert again == (first, result)
    assert changes(first, edited) == ["loss"]


@pytest.mark.parametrize("way", ["imported under try", "registered", "set by a call"])
def test_the_rest_of_a_file_does_not_count(load, way):
    above, helpers = (text.replace("{n}", "1") for text in WAYS[way])
    assert load(above + UNRELATED, helpers, 1) == load(above + UNRELATED, helpers, 20)


def test_where_names_are_computed_the_whole_file_counts_but_for_its_main_block(load):
    above = WAYS["found by its name"][0].replace("{n}", "1")
    for more, counts in (("OTHER = {n}", True), ("if __name__ == '__main__':\n    {n}", False)):
        first, edited = (load(f"{above}\n{more}", "", n) for n in (1, 20))
        assert (first != edited) == counts


STORED = {
    "imported under try": ["f5b7deadaaf293a8", "e465ad00768c74a3"],
    "registered elsewhere": ["7900e7ea8b2a0801", "8e10e246ada4b048"],
    "set as a module's attribute": ["0d72202d3a24e33c", "f02209a9d70c8c8f"],
    "set in a library": ["7fd0ddf6ee9d250e", "b0187c311cae5cc4"],
    "found by its name": ["c6b3f1ab8db2c087", "1aa6b0b44a110de6"],
}
"""The hashes that 012dc63 gave, by its first method and its second."""


@pytest.mark.parametrize("way", STORED)
def test_a_stored_hash_is_checked_by_the_method_that_made_it(load, way):
    for stored in STORED[way]:
        assert changes({"loss": stored}, load(*WAYS[way], 1)[0]) == []
        assert changes({"loss": stored}, load(WAYS[way][0] + "\nloss = 0", WAYS[way][1], 1)[0])
