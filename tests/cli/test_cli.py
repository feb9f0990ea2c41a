import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import arith_jax
from arith_jax.cli.main import COMMANDS, main
from arith_jax.config.presets import load_config
from arith_jax.config.schema import flatten
from arith_jax.plots.percent import percent
from tests.helpers import SMALL, config_flags, finish, optimized, slow, snapshot, start, train_words


def test_list(cli):
    names = cli("list", "--json")
    assert names["tasks"][:4] == ["add", "copy", "reverse", "multiply"]
    assert {"padded", "plain", "fine_steps"} <= set(names["formats"])
    assert len(names["positions"]) == 18
    assert {"equivalence_add", "quickstart"} <= set(names["presets"])
    for preset in names["presets"]:
        assert preset in cli("list")
        config = load_config(preset)
        if config.format.name in ("tagging", "running"):  # A sum has no label at each token.
            assert "loss_mask" in cli("show", f"--config={preset}", "--config.task=parity", "1011")
        elif not config.pretrained.name:  # Those need the hub, and have their own test.
            assert "loss_mask" in cli("show", f"--config={preset}", "--config.task=add", "34+50")


def test_show(cli):
    shown = cli("show", "--config", "equivalence_add", "349+705", "--json")
    assert shown["text"] == "".join(shown["tokens"]) == "0034900705450100"
    assert shown["positions"] == list(range(16))
    assert shown["loss_mask"] == [0] * 10 + [1] * 6
    options = "--config.format.signs", "--config.format.reverse_answer=False"
    shown = cli("show", "--config=equivalence_add", *options, "349+705", "--json")
    assert shown["text"] == "00349+00705=001054"


def test_a_config_file_takes_arguments_and_flags_override_it(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from arith_jax import default_config\n"
        "def get_config(digits='5'):\n"
        "    config = default_config()\n"
        "    config.format.operand_digits = int(digits)\n"
        "    return config\n"
    )
    command = "show", f"--config={tmp_path / 'mine.py'}:digits=2", "1+2", "--json"
    assert cli(*command)["text"] == "0102300"
    (tmp_path / "flags").write_text("--config.format.operand_digits=1\n")
    assert cli(*command, f"--flagfile={tmp_path / 'flags'}")["text"] == "1230"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_short_help_with_an_example(cli, name):
    text = cli(*name.split(), "--help")
    assert f"Example:\n  arith-jax {name}" in text
    assert len(text.splitlines()) < 25
    assert name in cli("--help")


@slow
def test_the_command_line_and_python_agree(cli, trained, workdir, tmp_path):
    where, run = f"--workdir={workdir}", arith_jax.load_run(workdir)
    result = cli("train", "--config=equivalence_add", *config_flags(SMALL), where, "--json")
    assert (result["loss"], result["resumed_from"]) == (trained[1]["loss"], 400)
    assert cli("ask", where, "12+34", "5 + 6", "--json")["answers"] == run.ask("12+34", "5+6")

    save = f"--save={tmp_path / 'answers.npy'}"
    scored = cli("eval", "lattice", where, "--a=10:13", "--b=30:35", save, "--json")
    answers = np.load(tmp_path / "answers.npy")
    assert [str(answers[2, 4])] == run.ask("12+34")
    assert scored["pairs"] == answers.size == 15
    assert scored["correct"] == (answers == np.add.outer(range(10, 13), range(30, 35))).sum()
    assert scored["pairs_per_second"] > 0


@slow
@optimized
def test_quickstart_reports_a_sample_and_the_next_command(cli, tmp_path):
    workdir = tmp_path / "my run"
    overrides = SMALL | {"steps": 10, "lattice_sample": 2_000}
    text = cli("train", "--config=quickstart", *config_flags(overrides), f"--workdir={workdir}")
    assert "a uniform random sample of 2,000 pairs" in text
    assert "the rule does not fully describe this model" in text
    (figure,) = (line.removeprefix("Figure: ") for line in text.splitlines() if "Figure" in line)
    assert Path(figure).read_bytes().startswith(b"\x89PNG")
    assert Path(figure).with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert "Scored all 1,000,000 pairs" in cli(*shlex.split(text.splitlines()[-1])[1:])


def test_percentages_never_round_to_all_or_none():
    shares = 0, 1e-8, 0.5, 1 - 1e-8, 1
    assert list(map(percent, shares)) == ["0%", "<0.01%", "50.00%", ">99.99%", "100%"]


NEW = "train --workdir=new --config="
LENGTHS = "eval lengths --workdir=run "
SWEEP = "sweep --workdir=new --config="
LATTICE = "eval lattice --workdir=run --b=0:10 "
MISTAKES = {
    "trian": "Did you mean 'train'",
    "eval": "eval lattice",
    "eval latice": "Did you mean 'eval lattice'",
    "list extra": "Unexpected argument 'extra'",
    "train --workdir=new": "--config=PRESET",
    "train --config=quickstart": "needs --workdir",
    "train --config=quickstart --wrokdir=new": "Did you mean '--workdir'",
    NEW + "quickstrat": "Did you mean 'quickstart'",
    NEW + "missing.py": "missing.py is not a Python or JSON file",
    NEW + "broken.py": "ZeroDivisionError",
    NEW + "empty.py": "defines no get_config",
    NEW + "typo.py": "Did you mean 'steps'",
    NEW + "column_add:steps=3": "takes no arguments",
    NEW + "quickstart:variant=v9": "Unknown variant",
    NEW + "quickstart --config.stpes=3": "Did you mean 'steps'",
    NEW + "quickstart --config.dropout=0": "Did you mean 'model.dropout'",
    NEW + "quickstart --config.model.position=absolut": "Did you mean 'absolute'",
    NEW + "quickstart --config.model.size=huge": "micro, mini, nano",
    NEW + "quickstart --config.steps=many": "config.steps",
    NEW + "quickstart --config.steps=-1": "steps must be from 0",
    NEW + "quickstart --config.checkpoint_every=0": "checkpoint_every must be",
    NEW + "quickstart --config.model.dropout=1": "below 1",
    NEW + "quickstart --config.optimizer.learning_rate=nan": "must be positive",
    NEW + "quickstart --config.model.heads=5": "multiple of its number of heads",
    NEW + "quickstart --config.data.ood_digits=6": "format.operand_digits (5)",
    NEW + "quickstart --config.data.digits=2": "only 10,000",
    NEW + "quickstart --config.format.operand_digits=30": "at most 18 digits",
    "train --config=equivalence_add --workdir=run": "steps is 400 there and 10000 here",
    "train --config=equivalence_add --workdir=.": "neither a run nor an empty directory",
    "train --config=equivalence_add --workdir=empty.py": "neither a run nor an empty directory",
    "train --config=equivalence_add --workdir=ftp://host/run": "Give a local path",
    "train --config=equivalence_add --workdir=gs://stand-in/run*": "as a pattern",
    NEW + "quickstart --host_id=1": "needs --distributed",
    NEW + "quickstart --distributed --hosts=2": "Give all of",
    NEW + "quickstart --config.data.train_file=missing.txt": "no problem file",
    NEW + "quickstart --config.data.train_file=broken.py": "line 1: Cannot read",
    "eval file --workdir=run --problems=empty.py": "holds no problem",
    "eval lattice --workdir=missing": "No run in missing",
    LATTICE + "--a=5:5": "is empty",
    LATTICE + "--a=9:5": "is reversed",
    LATTICE + "--a=-1:5": "below 0",
    LATTICE + "--a=100": "takes LO:HI",
    LATTICE + "--a=0:1001": "at most 3 digits",
    LATTICE + "--a=0:5 --save=missing/x.npy": "not a writable directory",
    LATTICE + "--a=0:5 --save=run/run.json": "name a .npy file",
    LATTICE + "--a=0:5 --sample=0": "A sample has from 1",
    LATTICE + "--a=0:5 --sample=5 --save=x.npy": "not both",
    NEW + "column_add --config.model.position=marker": "there are none",
    NEW + "column_add --config.task=copy": "use `plain`",
    NEW + "quickstart --config.format.markers=random": "no place for markers",
    NEW + "quickstart --config.data.alpha=0.5": "unless data.sampling is lengths",
    NEW + "locating --config.format.name=coarse_steps": "steps for add only",
    NEW + "locating --config.data.carry_share=0.5": "no carries",
    NEW + "locating --config.data.alpha=1": "different problems came up",
    NEW + "locating --config.format.markers=random --config.test.lengths=99": "format.max_length",
    NEW + "locating:size=huge": "cpu, muon or paper",
    NEW + "locating --config.task=absent:Task": "No module named 'absent'",
    NEW + "locating --config.task=json:loads": "must subclass",
    NEW + "locating --config.task=arith_jax.extend:Task": "must define: solve",
    LENGTHS: "--lengths=5,30,80",
    LENGTHS + "--lengths=2,x": "whole numbers between commas",
    LENGTHS + "--lengths=0": "from 1 to 10,000",
    LENGTHS + "--lengths=2,4": "at most 3",
    LENGTHS + "--lengths=2 --alpha=1.5": "from 0 to 1",
    LENGTHS + "--lengths=2 --examples=0": "examples must be from 1",
    SWEEP + "quickstart --grid=model.position=rope,marker": "position=marker/seed0: The position",
    SWEEP + "quickstart --grid=position=rope": "Did you mean 'model.position'",
    SWEEP + "quickstart --grid=steps": "KEY=VALUE,VALUE",
    SWEEP + "quickstart --seeds=0,one": "takes int values",
    SWEEP + "quickstart --seeds=0,1 --config.seed=2": "both",
    "sweep --config=quickstart --workdir=run": "neither a sweep nor an empty directory",
    LATTICE + "--a=0:5 --rule=fonud": "Did you mean 'found'",
    NEW + "quickstart --config.data.zero_digits=0,1,2": "not all of them",
    NEW + "quickstart:variant=v2 --config.early_stop.enabled": "that no split has",
    "eval rule --workdir=run --digits=4": "from 1 to 3 digits",
    "eval probs --workdir=run --a=0:9 --b=0:9": "stands for itself",
    "eval probs --workdir=run --a=0:9 1+1": "either problems",
    "eval repr --workdir=run --steps=7": "has no step 7",
    "eval repr --workdir=run --examples=1": "takes 10 to",
    "report run missing --out=new": "No run in missing",
    "report run --out=run": "neither a report nor an empty directory",
    "ask --workdir=run": "needs a PROBLEM",
    "ask --workdir=run 1234+5": "at most 3",
    "ask --workdir=run 12*34": "Cannot read '12*34'",
    "ask --workdir=run --step=7 1+1": "0, 150, 300, 400",
    "show --config=quickstart 123456+1": "at most 5",
    "import missing.pt --workdir=new": "no such file",
    "import broken.py --workdir=new": "PyTorch",
}


def refusal(capsys, line):
    """Runs a command that must fail cleanly in the current directory, and gives its message."""
    before = snapshot(Path.cwd())
    assert main([*shlex.split(line), "--json"]) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert snapshot(Path.cwd()) == before
    return err


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_message_and_changes_nothing(workdir, monkeypatch, capsys, line):
    monkeypatch.chdir(workdir.parent)
    Path("broken.py").write_text("1 / 0")
    Path("empty.py").write_text("")
    Path("typo.py").write_text("def get_config(): return {'stpes': 1}")
    assert MISTAKES[line] in refusal(capsys, line)


def test_importing_without_pytorch_says_how_to_get_it(workdir, monkeypatch, capsys):
    monkeypatch.chdir(workdir)
    monkeypatch.setitem(sys.modules, "torch", None)
    Path("model.pt").write_bytes(b"\x80\x02")
    assert "pip install" in refusal(capsys, "import model.pt --workdir=new")
    assert "pip install" not in refusal(capsys, "import run.json --workdir=new")


def test_a_damaged_or_newer_run_is_refused_by_name(workdir, monkeypatch, capsys):
    monkeypatch.chdir(workdir)
    ask, record = "ask --workdir=. 1+1", json.loads(Path("run.json").read_text())
    for path in Path("checkpoints/400/params").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:20])
    assert "Cannot read the checkpoint" in refusal(capsys, f"{ask} --step=400")

    record["config"]["model"]["width"] = 16
    Path("run.json").write_text(json.dumps(record))
    assert "checkpoint" in refusal(capsys, f"{ask} --step=300")
    Path("run.json").write_text(json.dumps(record | {"format_version": 99}))
    assert "format version 99" in refusal(capsys, ask)
    Path("run.json").write_text("{")
    assert "run.json is damaged" in refusal(capsys, ask)


def test_absl_habits(cli, refused, workdir):
    keys = flatten(arith_jax.default_config())
    full = cli("train", "--helpfull")
    assert all(f"--config.{key}=" in full for key in keys)
    one = cli("train", "--config.model.window=3", "--help")
    assert one.startswith("  --config.model.window=0\n      If above 0, each token")
    assert one.strip() in full
    assert "sliding window" in " ".join(one.split())
    assert cli("sweep", "--help", "--config.early_stop").count("--config.") == 4
    assert all(flag in full for flag in ("--jax_debug_nans", "--log_dir", "--coordinator"))

    config = json.loads(cli("--config=quickstart", "--config.seed=7", "train", "--print_config"))
    assert (config["seed"], config["model"]["heads"], set(flatten(config))) == (7, 12, set(keys))
    for flags in (
        [f"--workdir={workdir}", "--print_config"],
        ["--workdir", workdir, "--print_config"],
    ):
        assert json.loads(cli("eval", *flags, "lattice"))["steps"] == 400
    assert "Did you mean 'eval lattice'" in refused("eval", f"--workdir={workdir}", "latice")


@slow
def test_jaxs_and_absls_own_flags_act(tmp_path):
    words = train_words(tmp_path / "run", SMALL | {"optimizer.learning_rate": 1e30})
    status, _, err = finish(start(*words, "--jax_debug_nans", f"--log_dir={tmp_path / 'logs'}"))
    assert status == 1
    assert "FloatingPointError: Invalid value (nan)" in err
    assert "platform cpu" in (tmp_path / "logs" / "arith-jax.INFO").read_text()
