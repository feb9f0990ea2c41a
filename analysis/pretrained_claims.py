"""The claims of Qian et al. 2022, on pretrained and prompted models."""

import functools
import itertools
from collections.abc import Iterator, Mapping

from analysis.claim import ALL, Claim, Shares, checked, extent, fit_finals, helps, spans
from analysis.common import one_of, read_result, swept
from analysis.pretrained_tables import TASKS, TUTORS
from arith_jax.comparison import FIT
from arith_jax.comparison.settings import Setting

_FINE_TUNE, _FEW_SHOT = "sweep --config=fine_tune", "sweep --config=few_shot"


def _worst(setting: Setting) -> Shares:
    return [min(cell.accuracy for cell in run.cells) for run in setting.fitted.runs]


def _of(noun: str, parts: Mapping[str, Shares]) -> str:
    """Returns each part's range, as in "11% for no markers"."""
    return spans({f"{name.replace('none', 'no')} {noun}": x for name, x in parts.items()})


def claims() -> Iterator[Claim]:
    yield from _copies("t5-small", "fine_tune", _FINE_TUNE, "plain-and-marked-copy")
    yield from _copies("t5-base", "fine_tune_base", f"{_FINE_TUNE}:size=base", "t5-base")
    yield _long_training()
    yield from _tutors()
    yield from _prompted()


def _copies(model: str, result: str, command: str, section: str) -> Iterator[Claim]:
    runs = {x["format.markers"]: x for x in swept(result) if x["format.markers"] != "consecutive"}
    claim = functools.partial(
        Claim, section=f"pretrained.md#{section}", settings=list(runs.values())
    )
    repeated, far = (
        {name: x.fitted.accuracies(*cell) for name, x in runs.items()}
        for cell in ((5, 1.0), (20, 0.1))
    )
    shares = {"repeated": repeated.pop("none"), "random": runs["none"].fitted.accuracies(5, 0.1)}
    text = f"{model} loses its place when it copies 5 repeated digits"
    checks = helps((shares["random"], shares["repeated"]))
    yield claim(text, "78% for t5-base", command, _of("digits", shares), checks)

    checks = checked(repeated.values(), lambda x: x >= ALL)
    text = f"With markers, {model} copies 5 repeated digits"
    yield claim(text, "100%", command, _of("markers", repeated), checks)

    checks = helps(*((far[name], far["none"]) for name in repeated))
    text, ours = f"With markers, {model} copies further", f"At 20 digits, {_of('markers', far)}"
    yield claim(text, "Figure 12a", command, ours, checks)


def _long_training() -> Claim:
    """Returns the claim on 80 digits, with a verdict only if the model copies 80 random ones."""
    cells = read_result("fine_tune_long")["cells"]
    shares = {x["alpha"]: x["accuracy"] for x in cells if x["length"] == 80}
    random, repeated = shares[0.1], shares[1.0]
    return Claim(
        "Training on up to 80 digits does not bring T5 to 100%",
        "Below 100%",
        "train --config=fine_tune:size=long",
        f"At 80, {_of('digits', {'random': [random], 'repeated': [repeated]})}",
        [repeated < ALL] if random >= FIT else [],
        "pretrained.md#trained-on-80-digits",
        models=str(int(random >= FIT)),
    )


def _tutors() -> Iterator[Claim]:
    kinds = [("a window of 112", ""), ("no window", " --config.model.window=0")]
    for preset, (kind, flag) in zip(TUTORS, kinds, strict=True):
        runs = {task: swept(f"{preset}/{task}")[0] for task in TASKS}
        worst = {task: _worst(x) for task, x in runs.items()}
        yield Claim(
            f"T5's tutor is right at every length, with {kind}",
            "100%",
            f"train --config=t5_tutor:task=TASK{flag}",
            f"At worst, {spans(worst)}, on {extent(runs.values())}",
            checked(worst.values(), lambda x: x == 1),
            "pretrained.md#the-tutor",
            list(runs.values()),
        )
    yield Claim(
        "Pretrained DeBERTa is right only in range",
        "100% in range, 0% beyond",
        f"{_FINE_TUNE}:size=paper",
    )


def _prompted() -> Iterator[Claim]:
    def run(task: str, name: str) -> Setting:
        return one_of("few_shot", {"task": task, "format.name": name})

    def claim(text: str, ours: str, checks: list[bool], *settings: Setting) -> Claim:
        section = "pretrained.md#few-shot-prompts"
        return Claim(text, "Shown for GPT-3", _FEW_SHOT, ours, checks, section, settings)

    copy = run("copy", "plain")
    shares = {x: copy.fitted.accuracies(20, y) for x, y in (("random", 0.1), ("repeated", 1.0))}
    checks = helps((shares["random"], shares["repeated"]))
    text = "A prompted model copies random digits, but not repeated ones"
    yield claim(
        text, spans(shares) if checks else "GPT-2 does not copy short inputs reliably", checks, copy
    )

    runs = {name: run("add", name) for name in ("plain", "coarse_steps", "fine_steps", "calls")}
    finals = {name: fit_finals(x) for name, x in runs.items()}
    checks = helps(*((better, worse) for worse, better in itertools.pairwise(finals.values())))
    text = "Prompted addition gains from finer steps, and more from calls"
    yield claim(
        text,
        spans(finals) if checks else "GPT-2 adds in none of the formats",
        checks,
        *runs.values(),
    )

    runs = {task: run(task, "tutor") for task in TASKS}
    worst = {task: _worst(x) for task, x in runs.items()}
    checks = checked(worst.values(), lambda x: x == 1)
    text = "A prompted tutor is right at every length"
    yield claim(
        text, f"At worst, {spans(worst)}, on {extent(runs.values())}", checks, *runs.values()
    )
