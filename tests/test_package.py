import inspect
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import arith_jax.extend
from arith_jax.config.presets import load_config, load_sweep
from arith_jax.config.schema import flatten, make_config
from tests.helpers import ROOT, SMALL, config_flags, slow

RELEASED_PRESETS = ROOT / "tests" / "fixtures" / "presets_v1"


@slow
def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    names = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert names == {"arith_jax", f"arith_jax-{arith_jax.__version__}.dist-info"}

    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*install, wheel], check=True)

    def output(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": site})

    where = "from arith_jax.config.presets import *; print(preset_files()['quickstart'])"
    assert output(sys.executable, "-c", where).startswith(bytes(site))
    flags = config_flags(SMALL | {"steps": 5, "lattice_sample": 500})
    command = site / "bin" / "arith-jax", "train", "--config=quickstart", "--workdir=run", "--json"
    result = json.loads(output(*command, *flags))
    assert (result["step"], result["lattice"]["pairs"]) == (5, 500)
    assert (tmp_path / result["lattice"]["figure"]).is_file()
    output(command[0], "report", "run", "--out=report")
    assert "Learning curves" in (tmp_path / "report" / "index.html").read_text()


def test_importing_starts_no_backend_and_no_pytorch():
    code = (
        "import sys; from arith_jax import *; from jax._src import xla_bridge;"
        "print(xla_bridge.backends_are_initialized(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"


# Released calls. Add to this table; never change or remove a row.
RELEASED = [
    ("default_config", [], []),
    ("train_run", ["config", "workdir", "overrides"], []),
    ("load_run", ["workdir"], ["step"]),
    ("Run.score_lattice", ["self", "a", "b"], ["save", "sample", "seed"]),
    ("Run.score_lengths", ["self", "lengths"], ["alphas", "examples", "seed"]),
    ("Run.trace", ["self", "problem"], []),
    ("Run.certify", ["self"], ["seconds"]),
    ("Run.repair", ["self", "out"], ["seconds"]),
    ("Run.score_lattice", ["self"], ["rule"]),
    ("Run.find_rule", ["self"], ["digits", "examples", "seed"]),
    ("Run.score_file", ["self", "problems"], ["out", "skip_bad_lines"]),
    ("tfds_builder", ["config", "data_dir", "overrides"], []),
    ("train_run", ["config", "workdir"], ["dry_run"]),
    ("Run.score_lengths", ["self", "lengths"], ["dry_run"]),
    ("Run.score_file", ["self", "problems"], ["dry_run"]),
    ("load_run", ["workdir"], ["precision"]),
    ("train_run", ["config", "workdir"], ["on_metrics"]),
    ("Run.score_lengths", ["self", "lengths"], ["b_lengths"]),
    ("import_model", ["source", "workdir", "config", "overrides"], ["vocabulary"]),
    ("Run.inspect", ["self"], ["activations"]),
    ("Run.apply", ["self", "params", "batch"], []),
    ("export_run", ["workdir", "out"], ["step"]),
    ("from_function", ["function", "config", "workdir", "overrides"], []),
    ("Run.edited", ["self", "activations", "params"], []),
    ("Run.count_lattice", ["self", "a", "b"], ["sample", "seed"]),
    ("Run.score_file", ["self", "problems"], ["units_first", "columns"]),
    ("extend.check_conformance", ["config", "overrides"], []),
    ("compare_with_published", ["workdir", "overrides"], ["dry_run", "report"]),
]


@pytest.mark.parametrize(("name", "positional", "keywords"), RELEASED)
def test_released_calls_keep_their_arguments(name, positional, keywords):
    function = arith_jax
    for part in name.split("."):
        function = getattr(function, part)
    bound = inspect.signature(function).bind(*positional, **{key: key for key in keywords})
    assert bound.arguments == {key: key for key in positional + keywords}


@pytest.mark.parametrize("file", sorted(RELEASED_PRESETS.glob("*.py")), ids=lambda x: x.stem)
def test_a_copy_of_a_released_preset_gives_the_presets_recipe(file):
    def recipes(name):
        base = load_config(name)
        return [flatten(make_config(base, settings)) for settings in load_sweep(name)]

    assert recipes(str(file)) == recipes(file.stem)


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("types.py", "", None),
        ("unranked.py", "", "arith_jax.unranked"),
        ("data/splits.py", "import arith_jax.experiment", "arith_jax.data is not allowed"),
    ],
)
def test_imports_run_one_way(tmp_path, file, text, complaint):
    """The contract is in pyproject.toml. It must also notice a new module, and a cycle."""
    shutil.copytree(ROOT / "arith_jax", tmp_path / "arith_jax")
    with open(tmp_path / "arith_jax" / file, "a") as changed:
        changed.write(text)
    linter = Path(sys.executable).with_name("lint-imports")
    command = [linter, "--no-cache", f"--config={ROOT / 'pyproject.toml'}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == bool(complaint), done.stdout
    assert (complaint or " 0 broken") in done.stdout
