"""Tables for the examples of experiments, imported models, and the effect's cause."""

from matplotlib import ticker
from matplotlib.figure import Figure

from analysis.common import markdown_table, read_result
from arith_jax.plots.percent import percent
from arith_jax.plots.style import COLOURS, captioned, grid, styled

_HIGH = 0.95


def subtraction() -> str:
    run, window = (read_result(f"experiments/{x}") for x in ("subtract", "subtract_window"))
    header = ["Test correct", "Pairs in the window", "Correct", f"Follow `{window['rule']}`"]
    counts = (window[key] for key in ("pairs", "correct", "rule_matches"))
    return markdown_table(header, [[percent(run["id_accuracy"]), *counts]])


def curriculum() -> str:
    run = read_result("experiments/curriculum")
    row = [run["step"], percent(run["id_accuracy"]), percent(run["rule_agreement"])]
    return markdown_table(["Steps", "Test correct", "OOD follows the rule"], [row])


def priming() -> str:
    rows = []
    for title, name in (("Before", "adder"), ("After priming", "primed")):
        run = read_result(f"experiments/{name}")
        lattice = [run["lattice"][x] / run["lattice"]["pairs"] for x in ("correct", "rule_matches")]
        shares = map(percent, (*lattice, run["id_accuracy"], run["ood_accuracy"]))
        rows.append([title, *shares, run["lattice"]["training_pairs"]])
    header = ["Model", "Lattice correct", "Lattice follows the rule", "Test correct", "OOD correct"]
    return markdown_table([*header, "Sampled pairs that were trained on"], rows)


def grokking() -> str:
    rows = []
    for run in read_result("experiments/grokking")["runs"]:
        steps = [_first_high(run["metrics"], x) for x in ("train_accuracy", "id_accuracy")]
        result = run["result"]
        rows.append([run["seed"], *steps, percent(result["id_accuracy"]), round(result["seconds"])])
    header = ["Seed", f"Train passes {_HIGH:.0%} by step", "Test does by step", "Test at the end"]
    return markdown_table([*header, "Seconds, on one shared core"], rows)


def _first_high(metrics: list[dict[str, float]], key: str) -> object:
    return next((row["step"] for row in metrics if row[key] >= _HIGH), "never")


@styled
def grokking_figure() -> Figure:
    figure, (axes,) = grid(1, 1.5)
    for run in read_result("experiments/grokking")["runs"]:
        rows = run["metrics"][1:]
        for key, colour, line in (
            ("train_accuracy", COLOURS[0], "--"),
            ("id_accuracy", COLOURS[1], "-"),
        ):
            axes.plot([x["step"] for x in rows], [x[key] for x in rows], line, c=colour)
    axes.legend(["train", "test"], frameon=False)
    axes.set(xscale="log", xlabel="step, on a log scale", ylabel="exact match")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return captioned(figure, "Sums mod 53")


def imported() -> str:
    found = {name: read_result(f"imported/{name}") for name in ("bin_majority", "unique_copy")}
    lengths = list(found["unique_copy"]["accuracy"])
    rows = (
        [f"`{name}`", *(f"{x['correct']} of {x['examples']}" for x in result["cells"])]
        for name, result in found.items()
    )
    return markdown_table(["Model", *(f"Length {x}" for x in lengths)], rows)


def explanation() -> str:
    shares = {
        "correct": "Correct in range",
        "ignored": "Ignores the thousands",
        "ignored_shrunk": "…with their vector shrunk",
        "ignored_amplified": "…with their digit amplified",
        "correct_hundreds_grown": "Correct with the hundreds' vector grown",
        "swapped": "Reads thousands as hundreds after the swap",
        "correct_hidden": "Correct with the thousands hidden",
    }
    rows = []
    for x in read_result("explanation")["runs"]:
        named = x["run"].startswith(("model", "quickstart"))
        name = f"`{x['run']}`" if named else f"dropout {x['dropout']:g}, seed {x['seed']}"
        attention = f"{x['attention_thousands']:.2f} / {x['attention_hundreds']:.2f}"
        rows.append(
            [name, f"{x['norm_ratio']:.1f}", *(percent(x[key]) for key in shares), attention]
        )
    header = ["Model", "Ratio of norms", *shares.values(), "Attention on thousands / hundreds"]
    return markdown_table(header, rows)


TABLES = [subtraction, curriculum, priming, grokking, imported, explanation]
