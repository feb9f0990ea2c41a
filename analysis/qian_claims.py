"""The claims of Qian et al. 2022, on models that were trained from scratch."""

from collections.abc import Iterator, Sequence

from analysis.claim import ALL, NONE, Claim, helps, size_of
from analysis.common import each, finals, one_of, swept
from arith_jax.plots.groups import Setting

_LOCATING, _METHODS = "sweep --config=locating", "sweep --config=compare_methods"
_TASKS = "copy", "reverse", "add"


def _run(
    task: str,
    name: str = "plain",
    markers: str = "none",
    position: str = "t5",
    of: str = "locating",
) -> Setting:
    keys = "task", "format.name", "format.markers", "model.position"
    return one_of(of, dict(zip(keys, (task, name, markers, position), strict=True)))


def _at(setting: Setting, more: int = 0, alpha: float = 0.1) -> list[float]:
    """At this many symbols beyond the training length."""
    return setting.accuracies(setting["data.digits"] + more, alpha)


def _listed(names: Sequence[str], shares: Sequence[Sequence[float]]) -> str:
    parts = (f"{name}: {each(x)}%" for name, x in zip(names, shares, strict=True))
    return f"{'; '.join(parts)} ({size_of(_run('copy'))})"


def claims() -> Iterator[Claim]:
    yield from _locating()
    yield from _environments()


def _locating() -> Iterator[Claim]:
    shares = [_at(_run("copy"), alpha=1.0)]
    checks = [x < ALL for x in shares[0]]
    ours = _listed(["T5's attention"], shares)
    yield Claim("T5 loses its place in 5 repeated digits", "78%", ours, checks, _LOCATING)

    for help_, settings in [
        ("Random markers bring", [_run(task, markers="random") for task in _TASKS]),
        ("DeBERTa's attention brings", [_run(task, position="deberta") for task in _TASKS]),
    ]:
        shares = [finals(x, "id_accuracy") for x in settings]
        checks = [min(x) >= ALL for x in shares]
        claim = f"{help_} accuracy in range to 100%"
        yield Claim(claim, "100%", _listed(_TASKS, shares), checks, _LOCATING)

    shares = [_at(_run(task, position="deberta"), 1) for task in _TASKS]
    checks = [max(x) <= NONE for x in shares]
    yield Claim(
        "DeBERTa fails beyond its training length", "0%", _listed(_TASKS, shares), checks, _LOCATING
    )

    shares = [_at(_run("copy", markers="random"), 1), _at(_run("copy", position="deberta"), 1)]
    ours = _listed(["One more digit, with markers", "DeBERTa's attention"], shares)
    claim = "Markers copy further than DeBERTa"
    yield Claim(claim, "Above 0%", ours, [helps(*shares)], _LOCATING)

    kinds = "none", "ordered", "random"
    shares = [finals(_run("add", markers=x), "id_accuracy") for x in kinds]
    checks = [helps(x, shares[0]) for x in shares[1:]]
    yield Claim("Markers help addition", "100% in range", _listed(kinds, shares), checks, _LOCATING)

    names = "plain", "coarse_steps", "fine_steps"
    shares = [finals(_run("add", name), "id_accuracy") for name in names]
    checks = [helps(shares[1], shares[0]), helps(shares[2], shares[1])]
    yield Claim(
        "Finer steps help addition in range",
        "Shown for GPT-3",
        _listed(names, shares),
        checks,
        _LOCATING,
    )

    settings = [_run("reverse"), _run("reverse", markers="ordered"), _run("reverse", "fine_steps")]
    shares = [_at(x, 1) for x in settings]
    ours = _listed(["One more item, plain", "markers", "steps"], shares)
    checks = [not helps(x, shares[0]) for x in shares[1:]]
    yield Claim(
        "Neither markers nor steps help much on reverse", "Little gain", ours, checks, _LOCATING
    )

    shares = [finals(_run("reverse", position=x), "id_accuracy") for x in ("deberta", "t5")]
    ours = _listed([f"After {settings[0]['steps']:,} steps, DeBERTa's attention", "T5's"], shares)
    checks = [min(shares[0]) >= ALL, max(shares[1]) < ALL]
    claim = "From scratch, DeBERTa learns reverse and T5 does not"
    yield Claim(claim, "2,000 steps, against over 200,000", ours, checks, _LOCATING)


def _environments() -> Iterator[Claim]:
    settings = [_run(task, "references", of="compare_methods") for task in _TASKS]
    near, far = ([_at(x, more) for x in settings] for more in (0, 1))
    ours = _listed([*_TASKS, *(f"{task}, one longer" for task in _TASKS)], near + far)
    checks = [min(x) >= ALL and max(y) <= NONE for x, y in zip(near, far, strict=True)]
    claim = "Reference markers work in range, and fail beyond it"
    yield Claim(claim, "100% and 0%", ours, checks, _METHODS)

    calls, steps = (_run("add", name, of="compare_methods") for name in ("calls", "fine_steps"))
    shares = [_at(calls, 1), _at(steps, 1), calls.accuracies(30, 0.1)]
    ours = _listed(["One more digit, with calls", "fine steps", "calls at 30 digits"], shares)
    checks = [helps(shares[0], shares[1]), max(shares[2]) < ALL]
    claim = "Callable programs beat steps, but still decay with length"
    yield Claim(claim, "Shown for GPT-3", ours, checks, _METHODS)

    tutors = swept("tutor")
    worst = [min(cell["accuracy"] for cell in run["cells"]) for x in tutors for run in x.runs]
    longest = max(cell["length"] for cell in tutors[0].runs[0]["cells"])
    ours = f"{each([min(worst)])}% in the worst cell, up to {longest:,} ({size_of(tutors[0])})"
    claim = "The tutor is right at every length"
    yield Claim(claim, "100%, up to 80", ours, [x == 1 for x in worst], "sweep --config=tutor")

    claim = "Training on up to 80 digits does not bring T5 to 100%"
    longer = "--config.task=copy --config.data.digits=80 --config.data.ood_digits=81"
    yield Claim(
        claim,
        "Below 100%",
        "",
        [],
        f"train --config=locating:size=paper {longer} --config.format.max_length=81",
    )
