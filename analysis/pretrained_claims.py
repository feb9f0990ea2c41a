"""The claims of Qian et al. 2022, on pretrained and prompted models."""

import itertools
from collections.abc import Iterator

from analysis.claim import ALL, Claim, helps
from analysis.common import each, finals, one_of, swept
from analysis.pretrained_tables import TASKS, TUTORS, model_of
from arith_jax.plots.groups import Setting

_FINE_TUNE, _FEW_SHOT = "sweep --config=fine_tune", "sweep --config=few_shot"


def _ours(setting: Setting, shares: dict[str, list[float]]) -> str:
    parts = "; ".join(f"{name}: {each(x)}%" for name, x in shares.items())
    return f"{parts} ({model_of(setting)}, {len(setting.runs)} seed)"


def _worst(setting: Setting) -> list[float]:
    return [min(cell["accuracy"] for cell in run["cells"]) for run in setting.runs]


def claims() -> Iterator[Claim]:
    yield from _fine_tuned()
    yield from _prompted()


def _fine_tuned() -> Iterator[Claim]:
    plain = one_of("fine_tune", {"format.markers": "none"})
    marked = {x: one_of("fine_tune", {"format.markers": x}) for x in ("ordered", "random")}
    shares = {"Repeated": plain.accuracies(5, 1.0), "random": plain.accuracies(5, 0.1)}
    checks = [helps(shares["random"], shares["Repeated"])]
    claim = "Pretrained T5 loses its place in 5 repeated digits"
    yield Claim(claim, "78% for t5-base", _ours(plain, shares), checks, _FINE_TUNE)

    shares = {name: x.accuracies(5, 1.0) for name, x in marked.items()}
    checks = [min(x) >= ALL for x in shares.values()]
    yield Claim("Markers mend that", "100%", _ours(plain, shares), checks, _FINE_TUNE)

    shares = {f"20 digits, {name}": x.accuracies(20, 0.1) for name, x in marked.items()}
    unmarked = plain.accuracies(20, 0.1)
    checks = [helps(x, unmarked) and max(x) < ALL for x in shares.values()]
    claim, ours = (
        "Markers copy further, but not without end",
        _ours(plain, shares | {"none": unmarked}),
    )
    yield Claim(claim, "Fails beyond 30", ours, checks, _FINE_TUNE)

    kinds = [(", with a window of 112", ""), (", with no window", " --config.model.window=0")]
    for preset, (kind, flag) in zip(TUTORS, kinds, strict=True):
        settings = {task: swept(f"{preset}/{task}")[0] for task in TASKS}
        shares = {task: _worst(x) for task, x in settings.items()}
        ours = f"In the worst cell, {_ours(settings['copy'], shares)}"
        claim, checks = (
            f"T5's tutor is right at every length{kind}",
            [min(x) == 1 for x in shares.values()],
        )
        yield Claim(claim, "100%", ours, checks, f"train --config=t5_tutor:task=TASK{flag}")

    claim = "Pretrained DeBERTa is right in range, and fails beyond it"
    yield Claim(claim, "100% and 0%", "", [], f"{_FINE_TUNE}:size=paper")


def _prompted() -> Iterator[Claim]:
    def run(task: str, name: str) -> Setting:
        return one_of("few_shot", {"task": task, "format.name": name})

    copy = run("copy", "plain")
    kinds, lengths = {"random": 0.1, "repeated": 1.0}, (5, 20)
    shares = {f"{n} {kind}": copy.accuracies(n, x) for n in lengths for kind, x in kinds.items()}
    checks = [helps(shares[f"{n} random"], shares[f"{n} repeated"]) for n in lengths]
    claim = "A prompted model copies random digits, but not repeated ones"
    yield Claim(claim, "Shown for GPT-3", _ours(copy, shares), checks, _FEW_SHOT)

    names = "plain", "coarse_steps", "fine_steps", "calls"
    shares = {name: finals(run("add", name), "id_accuracy") for name in names}
    checks = [helps(shares[better], shares[worse]) for worse, better in itertools.pairwise(names)]
    claim = "Prompted addition gains from finer steps, and more from calls"
    yield Claim(claim, "Shown for GPT-3", _ours(copy, shares), checks, _FEW_SHOT)

    shares = {task: _worst(run(task, "tutor")) for task in TASKS}
    checks, ours = (
        [min(x) == 1 for x in shares.values()],
        f"In the worst cell up to 20, {_ours(copy, shares)}",
    )
    yield Claim(
        "A prompted tutor is right at every length", "100% for GPT-3", ours, checks, _FEW_SHOT
    )
