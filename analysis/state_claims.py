"""Other people's results on tracking a state, with the bars that we set before running them."""

from collections.abc import Iterator

from analysis.claim import ALL, Claim, span
from analysis.common import swept
from analysis.state_tables import ALL_LENGTHS, LAST_LABEL, MIXES, means, read_errors, tracker
from arith_jax.comparison.settings import Setting

_SECTION = "length.md#tracking-a-state"
_PUBLISHED = {
    "parity": ("parity", "100%", "52.2%"),
    "even_pairs": ("even pairs", "100%", "90.4%"),
    "cycle": ("the cycle", "100%", "24.4%"),
    "modular_expression": ("modular expressions", "99.9%", "23.6%"),
}
"""For each task: its name in words, and the published accuracy of an LSTM and a transformer."""


def claims() -> Iterator[Claim]:
    for task, (words, lstm, _) in _PUBLISHED.items():
        yield _tracks(f"An LSTM tracks {words} beyond its training length", lstm, task, "lstm")
    for task, (words, _, attention) in _PUBLISHED.items():
        yield _tracks(
            f"A transformer loses {words} beyond its training length",
            attention,
            task,
            "attention",
            False,
        )
    text = "DeltaNet tracks parity with negative eigenvalues"
    yield _tracks(text, "97.2% without a gate", "parity", "deltanet")
    yield _tracks(
        "DeltaNet loses parity without negative eigenvalues",
        "58.4% without a gate, and 56.6% with one",
        "parity",
        "deltanet_positive",
        False,
    )
    one_layer = {x["model.position"]: x for x in swept("flip_flop") if x["model.layers"] == 1}
    path = one_layer.pop("path")
    yield _reads("One layer of PaTH reads flip-flop without error", "At most 0.0001%", [path], True)
    text = "One layer of RoPE, forgetting or stick-breaking errs in flip-flop"
    yield _reads(text, "36 to 40%", list(one_layer.values()), False)


def _tracks(text: str, paper: str, task: str, model: str, passes: bool = True) -> Claim:
    """Returns the claim that a model's last label passes its bar on long inputs, or fails it."""
    setting, (mixer, _, positive) = tracker(task, model), model.partition("_")
    bar = 0.95 if mixer == "deltanet" else ALL
    shares, exact = (means(setting.fitted, ALL_LENGTHS, key) for key in (LAST_LABEL, "accuracy"))
    ours = f"Last label {span(shares)} (bar: {bar:.0%}), and all labels {span(exact)}"
    command = f"sweep --config=state_tracking:task={task},mixer={mixer}"
    return Claim(
        text,
        paper,
        command + (" --config.options.negative_eigenvalues=false" if positive else ""),
        ours if shares else "No seed learned the training range",
        [(share >= bar) == passes for share in shares],
        _SECTION,
        [setting],
    )


def _reads(text: str, paper: str, settings: list[Setting], flawless: bool) -> Claim:
    """Returns the claim that every read is right under all three mixes, or that some are not."""
    by_mix = ([read_errors(x.fitted, mix) for mix in MIXES] for x in settings)
    worst = [max(seed) for errors in by_mix for seed in zip(*errors, strict=True)]
    ours = f"Up to {max(worst, default=0):.2%} of reads wrong (bar: none)"
    return Claim(
        text,
        paper,
        "sweep --config=flip_flop",
        ours if worst else "No seed learned the training problems",
        [(share == 0) == flawless for share in worst],
        "length.md#flip-flop",
        settings,
    )
