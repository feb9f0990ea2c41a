"""Random histories of runs, whose every table must equal a recount from a ledger of what was done.

Nothing is trained. The models answer at random, and all else is the product's own: the run
directories, the scoring, the hashes of code and the report.
"""

import collections
import csv
import random
import re
import statistics
import sys
import warnings

import pytest
from scipy import stats

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.errors import DivergedError
from arith_jax.evals.final import FinalTests
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.splits import score_splits
from arith_jax.experiment import Experiment
from arith_jax.inference.completion import Completion
from arith_jax.storage import files, paths
from arith_jax.storage.rundir import RunDirectory
from arith_jax.training.finished import require_same_code

SCHEME = """
from arith_jax.extend import PositionScheme
try:
    def helper():
        return {}
finally:
    class Own(PositionScheme):
        configurable, slope = ("slope",), 0.5
        def embed(self, x, positions):
            return x + helper()
"""
BASE = {"steps": 10, "data.digits": 9, "data.ood_digits": 0, "data.sampling": "lengths"}
BASE |= {"data.train_size": 5, "data.test_size": 60, "test.examples": 24, "format.name": "plain"}
# Each setting has a scheme of its own, with its other keys and the longest length that it meets.
SETTINGS = {
    "rope": ({}, 9),
    "own:Own": ({}, 9),
    "alibi": ({"data.priming_size": 2, "data.priming_digits": 11}, 11),
    "none": ({"init_from": "elsewhere"}, 13),
    "t5": ({"rounds.every": 700, "rounds.growth": 2.0}, 11),
    "fire": ({"early_stop.enabled": True}, 9),
    "sinusoidal": ({}, 9),  # Imported.
}


class Guesser:
    """Is right with one probability in range and another beyond. It may leave problems out."""

    def __init__(self, rng, near, far, silent=0):
        self.rng, self.near, self.far, self.silent = rng, near, far, silent

    def complete(self, problems):
        def done(problem):
            right = self.rng.random() < (self.near if problem.length <= 9 else self.far)
            cut = "no_answer" if self.rng.random() < self.silent else None
            return Completion((), cut, ("0",) * right, ("0",), None)

        return list(map(done, problems))


class History:
    """Acts on runs, and keeps a ledger of what each action should mean."""

    def __init__(self, seed, folder, monkeypatch):
        self.rng, self.folder, self.runs = random.Random(seed), folder, []
        self.task = self.rng.choice(["copy", "flip_flop"])
        self.alpha = self.rng.choice([0.1, 0.8])
        self.edit(False)

        def load(run, experiment, step, precision):
            return LoadedModel(experiment, self.guesser, run, step)

        monkeypatch.setattr(LoadedModel, "of", load)
        for name in self.rng.sample(sorted(SETTINGS), 4):
            far = self.rng.choice([0, 0.3, 0.5, 1])
            for seed in range(1 if name == "sinusoidal" else self.rng.randint(1, 4)):
                self.begin(name, seed, far)
        for _ in range(8):
            self.rng.choice([self.score, self.score, self.lengthen, self.edit])()

    def real(self, length):
        return length - (self.task == "flip_flop" and length % 2 == 0)

    def edit(self, edited=None):
        self.edited = not self.edited if edited is None else edited
        (self.folder / "own.py").write_text(SCHEME.format(int(self.edited)))
        sys.modules.pop("own", None)

    def begin(self, name, seed, far):
        rng, keys = self.rng, BASE | SETTINGS[name][0] | {"model.position": name, "seed": seed}
        keys |= {"task": self.task, "data.alpha": self.alpha, "eval_every": rng.choice([5, 10])}
        keys |= {"test.lengths": rng.choice(["9,10,12,15", "9,10,12,15", "12,15", ""])}
        keys |= {"test.alphas": rng.choice([f"{self.alpha}", "0.1,0.8"])}
        keys |= {"options.slope": rng.choice([1, 1.0])} if name == "own:Own" else {}
        run = {"keys": keys, "far": far, "path": self.folder / "runs" / f"{len(self.runs)}"}
        run |= {"name": name, "seed": seed, "scores": [], "splits": {}, "last": 10}
        self.runs.append(run)
        if name != "sinusoidal":
            return self.train(run, rng.choice(["finished"] * 5 + ["failed", "unfinished"]))
        with RunDirectory(
            paths.path_of(run["path"]), make_config(keys), {"kind": "folder"}
        ).writing():
            run |= {"status": "imported", "last": 0, "splits": {0: (None, None)}}
        if (right := rng.choice([None, 0, 100])) is not None:
            files.write_json(run["path"] / "import.json", {"probed": 100, "correct": right})
            run["splits"][0] = right / 100, None

    def train(self, run, status):
        stored = RunDirectory(paths.path_of(run["path"]), make_config(run["keys"]))
        experiment, step = Experiment.from_config(stored.config, stored), stored.config.steps
        run |= {"status": status, "last": step}
        with stored.writing(experiment.identity, 7):
            if stored.config.init_from:
                record = {"sha256": "0", "problems": [], "unrecorded": [], "held_out": []}
                files.write_json(
                    stored.earlier, record | {"longest_trained": 13, "trained_elsewhere": False}
                )
            if status == "failed":
                stored.store_failure(DivergedError("The loss became nan."))
            if status != "finished":
                return
            self.guesser = Guesser(self.rng, self.rng.choice([1, 1, 1, 0.7]), run["far"])
            loaded = LoadedModel(experiment, self.guesser, stored, step)
            result = {"step": step, **score_splits(experiment, self.guesser, step), "parameters": 7}
            stored.store_result(result | loaded.exposure._asdict() | {"identity": loaded.identity})
        run["splits"][step] = result["id_accuracy"], result["counts"]["test_longest"]
        if plan := FinalTests.of(experiment).lengths:
            asked = map(int, stored.config.test.lengths.split(","))
            self.scored(run, step, list(asked), alphas=plan.alphas, examples=24, seed=0)

    def lengthen(self):
        run = self.rng.choice(self.runs)
        if run["name"] == "own:Own" and self.edited:
            stored = RunDirectory.open(run["path"])
            with pytest.raises(arith_jax.InputError, match="own:Own"):
                require_same_code(stored, stored.identity)
        elif run["status"] == "finished" and run["last"] == 10:
            run["keys"]["steps"] = 700
            self.train(run, self.rng.choice(["finished", "finished", "unfinished", "failed"]))

    def score(self):
        rng, run = self.rng, self.rng.choice(self.runs)
        self.guesser = Guesser(rng, rng.choice([0, 1]), rng.random(), rng.choice([0, 0, 0.3]))
        lengths = rng.choice([[9], [9, 12, 15], [10, 12, 15, 21]])
        options = {"examples": rng.choice([1, 21, 24, 40]), "seed": rng.choice([0, 0, 0, 123])}
        step = rng.choice([*run["splits"], *[3] * (run["status"] != "imported")])
        self.scored(run, step, lengths, alphas=[rng.choice([0.1, 0.8])], **options)

    def scored(self, run, step, lengths, **options):
        result = arith_jax.load_run(run["path"], step=step).score_lengths(lengths, **options)
        assert {x["length"] for x in result["cells"]} == set(map(self.real, lengths))
        thin = options["examples"] < 20 and run["keys"]["test.lengths"]
        if not (options["seed"] or thin or (self.edited and run["name"] == "own:Own")):
            run["scores"] += [(step, options["examples"], cell) for cell in result["cells"]]


def left_out(cell):
    return sum(cell.get("unanswered", {}).values())


def settle(run, alpha):
    """Adds to a run's ledger the checkpoint that counts, its cells, and whether it fit."""
    step = max((x[0] for x in run["scores"]), default=run["last"])
    waiting = run["status"] == "unfinished" and step == run["last"]
    run |= {"step": None if waiting or run["status"] == "failed" else step, "ended": not waiting}
    own = [x for x in run["scores"] if x[0] == run["step"]]
    best_last = sorted(own, key=lambda x: (-x[1], left_out(x[2])))[::-1]
    run["cells"] = {(x["alpha"], x["length"]): x for _, _, x in best_last}
    split, longest = run["splits"].get(run["step"], (None, None))
    samples = [(longest["scored"], 0, longest["accuracy"])] if longest else []
    samples += [(x["examples"], 1, x["accuracy"]) for x in [run["cells"].get((alpha, 9))] if x]
    shares = [
        x for x in (split, *(x[2] for x in sorted(samples)[-1:] if x[0] >= 20)) if x is not None
    ]
    run["fit"] = False if run["status"] == "failed" else min(shares) >= 0.95 if shares else None
    earlier = run["step"] if run["step"] not in (None, run["last"]) else None
    timing = run["keys"]["eval_every"] if run["name"] == "fire" else None
    return run["name"], run["keys"]["steps"], timing, earlier


def recount(settings, alpha):
    """Returns the lengths beyond, and for each setting its "k of n", its figures and its bold."""
    runs = [run for own in settings.values() for run in own if run["step"] is not None]
    lengths = []
    for limit in (max((SETTINGS[x["name"]][1] for x in runs), default=9), 9):
        longer = [y for x in runs if (y := {n for a, n in x["cells"] if a == alpha and n > limit})]
        lengths = lengths or sorted(set.intersection(*longer or [set()]))
    rows = {}
    for key, own in settings.items():
        fit, ended = [x for x in own if x["fit"]], [x for x in own if x["ended"]]
        parts = [
            part
            for part in (fit, [x for x in ended if not x["fit"]])
            if any(a == alpha for x in part for a, _ in x["cells"])
        ]
        if not parts and (
            any(x["cells"] for x in own) or all(x["status"] != "failed" for x in own)
        ):
            continue
        seeds = [
            {n: c for (a, n), c in x["cells"].items() if a == alpha} for x in (parts or [[]])[0]
        ]
        beyond = [[x[n]["accuracy"] for n in lengths if n in x and x[n]["examples"]] for x in seeds]
        missing = sum(left_out(x[n]) for x in seeds for n in lengths if n in x)
        scored = list(filter(None, seeds))
        whole = [
            n for n in set().union(*seeds) if all(n in x and not left_out(x[n]) for x in scored)
        ]
        reached = [n for n in whole if statistics.mean(x[n]["accuracy"] for x in scored) >= 0.95]
        rows[key] = {
            "seeds": f"{len(fit)} of {len(ended)}",
            "ranks": 2 * len(fit) > len(ended) and parts[:1] == [fit],
            "beyond": [round(statistics.mean(x), 12) for x in beyond if x],
            "missing": missing,
            "reach": str(max(reached, default="none")) if parts else "",
            "by_length": {
                n: [x[n]["accuracy"] for x in seeds if n in x and x[n]["examples"]]
                for n in set().union(*seeds)
            },
        }
    contest = [
        x["beyond"] for x in rows.values() if x["ranks"] and x["beyond"] and not x["missing"]
    ]
    best = max(contest, key=lambda x: (statistics.mean(x), len(x)), default=[])
    for row in rows.values():
        own, testable = row["beyond"], row["ranks"] and not row["missing"] and len(best) > 1
        with warnings.catch_warnings(action="ignore"):  # Of seeds that do not vary.
            row["bold"] = (
                testable
                and len(own) > 1
                and not stats.ttest_ind(own, best, equal_var=False).pvalue < 0.05
            )
    return lengths, rows


def tables_in(path):
    """Reads Markdown or LaTeX. Gives each table's title and rows, with bold as `**`."""
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        parts = re.findall(r"^\*\*(.*)\*\*\n\n((?:\|.*\n)+)", text.replace("\\", ""), re.M)
        found = [(x, [line[2:-2].split(" | ") for line in y.splitlines()]) for x, y in parts]
        return [
            (x, [row for row in rows if row[0] not in ("---", "*Not ranked*")]) for x, rows in found
        ]
    signs = {
        r"$\pm$": "±",
        r"$^\dagger$": "†",
        r"$^\ddagger$": "‡",
        r"$^\S$": "§",
        "{[}": "[",
        r"\_": "_",
    }
    for old, new in signs.items():
        text = text.replace(old, new)
    text = re.sub(r"\\textbf\{(.*?)\}", r"**\1**", text)
    parts = re.findall(r"\\caption\{(.*?)\. Exact.*?\\toprule\n(.*?)\\bottomrule", text, re.S)
    return [
        (x, [line[:-3].split(" & ") for line in y.splitlines() if "&" in line]) for x, y in parts
    ]


def key_of(name, settings):
    """Returns the setting that a row's name stands for. The name must leave no doubt."""
    said = dict(re.findall(r"(steps|eval_every|scored_at_step)=(\d+)", name))
    step = int(said["scored_at_step"]) if "scored_at_step" in said else None
    (key,) = (
        x
        for x in settings
        if (x[0] in name or len({y[0] for y in settings}) == 1)
        and x[3] == step
        and said.get("steps", str(x[1])) == str(x[1])
        and (x[2] is None or said.get("eval_every", str(x[2])) == str(x[2]))
    )
    return key


def assert_shows(cell, shares, row=None):
    figures = re.match(r"\**([\d.]*)(?: ± ([\d.]+))?", cell).groups("")
    wanted = [
        f(shares)
        for f, least in ((statistics.mean, 1), (statistics.stdev, 2))
        if len(shares) >= least
    ]
    assert [float(x) / 100 for x in figures if x] == pytest.approx(wanted, abs=0.00051), cell
    if row:
        assert cell.startswith("**") == row["bold"], cell
        assert (f"[{row['missing']} of" in cell and "left out" in cell) == bool(row["missing"])


@pytest.mark.parametrize("seed", range(12))
def test_every_table_equals_a_recount(seed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    history, settings = History(seed, tmp_path, monkeypatch), collections.defaultdict(list)
    for run in history.runs:
        settings[settle(run, history.alpha)].append(run)
    out = tmp_path / "report"
    arith_jax.write_report(tmp_path / "runs", out, panel=["task"], figures=False)

    alphas = {a for run in history.runs for a, _ in run["cells"]}
    alphas = sorted(alphas, key=lambda x: (x != history.alpha, x))
    titles = [history.task + f", alpha = {x}" * ({*alphas, history.alpha} != {0.1}) for x in alphas]
    counted = {title: recount(settings, x) for title, x in zip(titles, alphas, strict=True)}
    for suffix in ("md", "tex"):
        tables = tables_in(out / f"ranking.{suffix}")
        assert [title for title, _ in tables] == titles
        for title, (header, *lines) in tables:
            first = {key_of(x[0], settings): dict(zip(header, x, strict=True)) for x in lines[::-1]}
            rows = counted[title][1]
            assert first.keys() == rows.keys()
            for key, row in rows.items():
                shown = first[key]
                assert (shown["Seeds"], shown["Reach"]) == (row["seeds"], row["reach"])
                assert (shown["Beyond"] == "failed") == (not row["by_length"])
                assert_shows(shown["Beyond"], row["beyond"], row)
                for length, shares in row["by_length"].items():
                    assert_shows(shown[str(length)], shares)
                    assert ("†" in shown[str(length)]) == (9 < length <= SETTINGS[key[0]][1])
            order = [
                rows[key_of(x[0], settings)]
                for x in lines[: sum(x["ranks"] for x in rows.values())]
            ]
            means = [round(statistics.mean(x["beyond"] or [-1]), 9) for x in order if x["ranks"]]
            assert means == sorted(means, reverse=True)
            assert len(means) == len(order)

        compared = [title for title in titles if counted[title][0]]
        assert (out / f"table.{suffix}").exists() == bool(compared)
        for _, (header, *lines) in tables_in(out / f"table.{suffix}") if compared else ():
            assert header[1:-1] == compared
            for column, title in enumerate(compared, 1):
                shown = {key_of(x[0], settings): x[column] for x in lines if x[column]}
                rows = counted[title][1].items()
                rows = {k: x for k, x in rows if x["beyond"] or x["missing"] or not x["by_length"]}
                assert shown.keys() == rows.keys()
                for key, row in rows.items():
                    assert_shows(shown[key], row["beyond"], row)
                    assert f"({row['seeds']})" in shown[key]
                    assert ("‡" in shown[key]) != row["ranks"]

    def read(name, *columns):
        with (out / f"{name}.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        return sorted(
            repr((key_of(x["setting"], settings), *(x[y] for y in columns))) for x in rows
        )

    def written(rows):
        return sorted(
            repr((key, *("" if x is None else str(x) for x in row))) for key, *row in rows
        )

    runs = [(key, run) for key, own in settings.items() for run in own]
    wanted = written((key, x["seed"], x["status"], x["step"], x["fit"]) for key, x in runs)
    assert read("runs", "seed", "status", "step", "fit") == wanted
    columns = "alpha", "length", "examples", "correct"
    assert read("lengths", "seed", "step", "no_answer", *columns) == written(
        (key, run["seed"], run["step"], left_out(cell), *map(cell.get, columns))
        for key, run in runs
        for cell in run["cells"].values()
    )
    assert read("metrics") == []
