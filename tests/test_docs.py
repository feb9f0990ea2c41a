import doctest
import inspect
import re
import shlex
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from flax import linen as nn

import arith_jax
from analysis.tables import TABLES, fill, pages
from arith_jax import extend
from arith_jax.config.keys import KEYS
from arith_jax.config.schema import flatten
from tests.helpers import ROOT, config_flags, example, optimized, slow

PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/"): (path, path.read_text("utf-8"))
    for path in pages(ROOT)
}


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", sorted(PAGES))
def test_tables_match_the_result_files_and_links_lead_somewhere(name):
    path, text = PAGES[name]
    assert fill(text) == text, "run `python -m analysis`"
    for page, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = path.parent / page if page else path
        assert target.exists(), page
        assert not anchor or anchor in anchors_of(target), (page, anchor)


def test_every_table_is_published():
    assert set(re.findall(r"table: (\w+)", "".join(text for _, text in PAGES.values()))) == set(
        TABLES
    )


def test_every_config_key_is_listed_with_its_default_and_explained_in_sentences():
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", PAGES["configuration.md"][1], re.MULTILINE)
    defaults = flatten(arith_jax.default_config())
    assert dict(rows) == {key: str(x) or '""' for key, x in defaults.items()}
    for name, key in KEYS.items():
        assert re.fullmatch(r"[A-Z](\S* ){6,}.*\.", key.meaning), name
        assert set(re.findall(r"`((?:model|data|format|test|rounds)\.\w+)", key.meaning)) <= {*KEYS}


def public_docstrings():
    """Each public function and class, and each method of `Run`."""
    found = {x: getattr(module, x) for module in (arith_jax, extend) for x in module.__all__}
    found |= {f"Run.{x}": y for x, y in vars(arith_jax.Run).items() if not x.startswith("_")}
    return {name: x for name, x in found.items() if callable(x)}


def test_every_public_name_has_its_arguments_its_result_and_an_example():
    for name, public in public_docstrings().items():
        assert ">>> " in public.__doc__, name
        if inspect.isfunction(public):
            assert "Returns:" in public.__doc__, name
            for argument in inspect.signature(public).parameters.keys() - {"self"}:
                assert re.search(rf"^ +\**{argument}: ", public.__doc__, re.M), (name, argument)


@slow
def test_the_examples_in_the_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arith_jax.train_run("quickstart", "runs/quickstart", {"steps": 0, "lattice_sample": 0})
    names = {"arith_jax": arith_jax, "extend": extend, "jax": jax, "jnp": jax.numpy, "np": np}
    names |= {"nn": nn, "run": arith_jax.load_run("runs/quickstart")}
    for name, public in public_docstrings().items():
        own = names | {"__name__": __name__}
        for line in doctest.DocTestParser().get_examples(public.__doc__):
            if doctest.SKIP not in line.options:
                exec(compile(line.source, name, "exec"), own)


def test_the_config_example(cli, tmp_path):
    (tmp_path / "wide.py").write_text(example("configuration.md"))
    shown = cli("show", f"--config={tmp_path / 'wide.py'}:digits=6", "1+2", "--json")
    assert shown["text"] == "0000001" + "0000002" + "30000000"


@slow
@optimized
def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shortened = example("python.md").replace('"seed": 1', '"steps": 2, "lattice_sample": 0')
    assert shortened != example("python.md")
    names = {}
    exec(shortened, names)
    assert [str(np.load("answers.npy")[5, 7])] == names["run"].ask("905+7")
    assert Path(names["window"].figure).is_file()
    assert all(f"`{name}" in PAGES["python.md"][1] for name in arith_jax.__all__)


@slow
def test_the_examples_of_experiments(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", PAGES["experiments.md"][1], re.DOTALL)
    short = {"steps": 2, "lattice_sample": 0, "data.test_size": 50, "data.train_size": 50}
    short |= {"model.layers": 1}
    results = [
        cli(*words, *config_flags(short if words[0] == "train" else {}), "--json")
        for words in (shlex.split(line)[1:] for line in "".join(blocks).splitlines())
    ]
    _, window, fresh, first, primed, grokking = results
    assert window["rule"] == "(a mod 1000) - (b mod 1000)"
    assert fresh["train_accuracy"] is grokking["ood_accuracy"] is None
    assert primed["init_from"]["step"] == first["step"]

    logger = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", logger)
    exec(example("experiments.md").replace('logged",', f'logged", {short},'), {})
    assert [x.kwargs["step"] for x in logger.init().__enter__().log.call_args_list] == [0, 2]

    names = {}
    exec(example("models.md"), names)
    assert names["patched"].ask("149+705") == names["run"].ask("349+705")

    exec(example("models.md", "jax.grad"), names)
    loss, params, batch = names["loss"], names["run"].params, names["batch"]
    assert loss(names["stepped"], batch) < loss(params, batch)
    each = names["for_each_problem"]["head"]["kernel"]
    np.testing.assert_allclose(each.mean(axis=0), names["gradient"]["head"]["kernel"], atol=1e-6)


@slow
@optimized
def test_the_tutorial_runs_to_its_explanation(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.delenv("XLA_FLAGS")  # It trains for long, so it needs fast programs.
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=1_800, kernel_name="python3")
    outputs = [x for cell in notebook.cells for x in cell.get("outputs", [])]
    assert sum("image/png" in x.get("data", {}) for x in outputs) >= 3
    assert "['1054', '1054']" in str(outputs)


@slow
@pytest.mark.draws
def test_the_walk_through_ends_in_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    scheme, *cells = re.findall(r"```python\n(.*?)```", PAGES["walk-through.md"][1], re.DOTALL)
    Path("fading.py").write_text(scheme.removeprefix("%%writefile fading.py"))
    code = "".join(cell for cell in cells if "pandas" not in cell and "pdflatex" not in cell)
    shorter = {
        "steps=800": "steps=2",
        "[0, 1, 2]": "[0]",
        ', "alibi", "rope"]': "]",
        ", 5e-3, 2e-2": "",
    }
    for old, new in (shorter | {', "alibi": "ALiBi", "rope": "RoPE"': ""}).items():
        assert old in code
        code = code.replace(old, new)
    exec(code, {})
    table = Path("paper/table.tex").read_text("utf-8")
    assert "Setting & copy & sort" in table
    assert "Fading (ours) &" in table
    assert "tuning chose learning\\_rate among 0.001" in table
