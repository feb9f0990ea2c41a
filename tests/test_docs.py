import re
from pathlib import Path

import numpy as np
import pytest

import arith_jax
from analysis.tables import TABLES, fill
from arith_jax.config.schema import flatten
from tests.helpers import ROOT, slow

PAGES = {
    path.name: (path, path.read_text("utf-8"))
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}


def example(page):
    return re.search(r"```python\n(.*?)```", PAGES[page][1], re.DOTALL)[1]


@pytest.mark.parametrize("name", sorted(PAGES))
def test_tables_match_the_result_files_and_links_lead_somewhere(name):
    path, text = PAGES[name]
    assert fill(text) == text, "run `python -m analysis`"
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (path.parent / target).exists(), target


def test_every_table_is_published():
    assert set(re.findall(r"table: (\w+)", "".join(text for _, text in PAGES.values()))) == set(
        TABLES
    )


def test_every_config_key_is_listed_with_its_default():
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", PAGES["configuration.md"][1], re.MULTILINE)
    assert dict(rows) == {key: str(x) for key, x in flatten(arith_jax.default_config()).items()}


def test_the_config_example(cli, tmp_path):
    (tmp_path / "wide.py").write_text(example("configuration.md"))
    shown = cli("show", f"--config={tmp_path / 'wide.py'}:digits=6", "1+2", "--json")
    assert shown["text"] == "0000001" + "0000002" + "30000000"


@slow
def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shortened = example("python.md").replace('"seed": 1', '"steps": 2, "lattice_sample": 0')
    assert shortened != example("python.md")
    names = {}
    exec(shortened, names)
    assert [str(np.load("answers.npy")[5, 7])] == names["run"].ask("905+7")
    assert Path(names["window"].figure).is_file()
    assert all(f"`{name}" in PAGES["python.md"][1] for name in arith_jax.__all__)
