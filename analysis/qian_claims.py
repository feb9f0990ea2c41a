"""The claims of Qian et al. 2022, on models that were trained from scratch."""

import functools
from collections.abc import Iterable, Iterator, Mapping

from analysis.claim import ALL, NONE, Claim, Shares, checked, fit_finals, helps, span, spans
from analysis.common import swept
from arith_jax.comparison.settings import Setting

_TASKS = "copy", "reverse", "add"
_MUON = "locating:size=muon"
_SECTIONS = {
    "locating": "length.md#repetition-markers-and-steps",
    _MUON: "length.md#retrained-with-muon",
    "compare_methods": "tutors.md#the-papers-comparison",
}


def _run(
    task: str,
    name: str = "plain",
    markers: str = "none",
    position: str = "t5",
    of: Iterable[str] = ("locating_muon", "locating"),
) -> Setting:
    """From the first of the sweeps that has it, so a setting that was retrained uses those runs."""
    keys = "task", "format.name", "format.markers", "model.position"
    settings = (setting for sweep in of for setting in swept(sweep))
    return next(x for x in settings if [x[key] for key in keys] == [task, name, markers, position])


def _at(setting: Setting, more: int = 1, alpha: float = 0.1) -> Shares:
    """At this many symbols beyond the training length."""
    return setting.fitted.accuracies(setting["data.digits"] + more, alpha)


def _in_range(settings: Mapping[str, Setting]) -> dict[str, Shares]:
    return {name: fit_finals(setting) for name, setting in settings.items()}


def _beyond(settings: Mapping[str, Setting]) -> dict[str, Shares]:
    return {name: _at(setting) for name, setting in settings.items()}


def _claim(
    claim: str,
    paper: str,
    ours: str,
    checks: list[bool],
    settings: Mapping[str, Setting],
    of: str = "locating",
) -> Claim:
    used = list(settings.values())
    configs = sorted({_MUON if x["optimizer.name"] == "muon" else of for x in used})
    command = "\n".join(f"sweep --config={config}" for config in configs)
    return Claim(claim, paper, command, ours, checks, _SECTIONS[configs[0]], used)


def claims() -> Iterator[Claim]:
    yield from _locating()
    yield from _environments()


def _locating() -> Iterator[Claim]:
    runs = {"copy": _run("copy")}
    repeated = _at(runs["copy"], 0, 1.0)
    claim, checks = (
        "T5 loses its place when it copies 5 repeated digits",
        [x < ALL for x in repeated],
    )
    yield _claim(claim, "78% right", f"{span(repeated)} right", checks, runs)

    marked = {x: _run(x, markers="random") for x in _TASKS}
    deberta = {x: _run(x, position="deberta") for x in _TASKS}
    for help_, runs in (("Random markers bring", marked), ("DeBERTa's attention brings", deberta)):
        shares = _in_range(runs)
        checks = checked(shares.values(), lambda x: x >= ALL)
        yield _claim(f"{help_} accuracy in range to 100%", "100%", spans(shares), checks, runs)

    shares = _beyond(deberta)
    checks = checked(shares.values(), lambda x: x <= NONE)
    yield _claim("DeBERTa fails beyond its training length", "0%", spans(shares), checks, deberta)

    shares = _beyond(runs := {"markers": marked["copy"], "DeBERTa": deberta["copy"]})
    ours, checks = (
        f"With one more digit, {spans(shares)}",
        helps((shares["markers"], shares["DeBERTa"])),
    )
    yield _claim("Markers copy further than DeBERTa", "Above 0%", ours, checks, runs)

    runs = {x: _run("add", markers=x) for x in ("none", "ordered", "random")}
    runs = {f"{'no' if name == 'none' else name} markers": x for name, x in runs.items()}
    none, ordered, random = (shares := _in_range(runs)).values()
    checks = helps((ordered, none), (random, none))
    yield _claim("Markers help addition", "100% in range", spans(shares), checks, runs)

    names = "plain", "coarse_steps", "fine_steps"
    runs = {x.replace("_", " "): _run("add", x) for x in names}
    plain, coarse, fine = (shares := _in_range(runs)).values()
    checks = helps((coarse, plain), (fine, coarse))
    yield _claim("Finer steps help addition", "Shown for GPT-3", spans(shares), checks, runs)

    runs = {"plain": _run("reverse"), "markers": _run("reverse", markers="ordered")}
    runs["steps"] = _run("reverse", "fine_steps")
    plain, markers, steps = (shares := _beyond(runs)).values()
    checks = [not x for x in helps((markers, plain), (steps, plain))]
    claim = "Neither markers nor steps help much on reverse"
    yield _claim(claim, "Little gain", f"With one more item, {spans(shares)}", checks, runs)

    shares = _in_range(runs := {"DeBERTa": deberta["reverse"], "T5": runs["plain"]})
    checks = [min(shares["DeBERTa"]) >= ALL and max(shares["T5"]) < ALL]
    claim = "From scratch, DeBERTa learns reverse and T5 does not"
    yield _claim(claim, "2,000 steps, against over 200,000", spans(shares), checks, runs)


def _environments() -> Iterator[Claim]:
    run = functools.partial(_run, of=["compare_methods"])
    runs = {task: run(task, "references") for task in _TASKS}
    near, far = ([x for one in runs.values() for x in _at(one, more)] for more in (0, 1))
    checks = [x >= ALL and y <= NONE for x, y in zip(near, far, strict=True)]
    claim, ours = (
        "Reference markers work only in range",
        f"{span(near)} in range, {span(far)} beyond",
    )
    yield _claim(claim, "100% in range, 0% beyond", ours, checks, runs, "compare_methods")

    shares = _beyond(runs := {"calls": run("add", "calls"), "steps": run("add", "fine_steps")})
    far_calls = runs["calls"].fitted.accuracies(30, 0.1)
    # Decay alone is no part of the claim: a model that is never right has nothing to lose.
    checks = [x and max(far_calls) < ALL for x in helps((shares["calls"], shares["steps"]))]
    claim = "Callable programs beat steps, but still decay with length"
    ours = f"With one more digit, {spans(shares)}"
    yield _claim(claim, "Shown for GPT-3", ours, checks, runs, "compare_methods")

    tutors = swept("tutor")
    worst = [min(x.accuracy for x in one.cells) for y in tutors for one in y.fitted.runs]
    longest = max(cell.length for cell in tutors[0].runs[0].cells)
    yield Claim(
        "The tutor is right at every length",
        "100%, up to 80",
        "sweep --config=tutor",
        f"{span(worst)} up to {longest:,} symbols",
        [x == 1 for x in worst],
        "tutors.md#the-tutors",
        tutors,
    )
