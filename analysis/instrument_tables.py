"""Tables from `eval rule`, `eval probs` and `eval repr`."""

from pathlib import PurePath

from analysis.common import RESULTS, markdown_table, read_result
from arith_jax.plots.percent import percent


def _models(instrument: str) -> list[str]:
    return sorted(path.stem for path in (RESULTS / instrument).glob("*.json"))


def found_rules() -> str:
    rows = []
    for model in _models("rule"):
        found = read_result(f"rule/{model}")
        ignored = "; ".join(f"{name}: {x}" for name, x in found["ignored_digits"].items())
        row = [f"`{model}`", found["digits"], ignored, "none", "", ""]
        if found["explained"]:
            smallest = ["{a}, {b}".format(**x) for x in found["counter_examples"]] or ["none found"]
            row[3:] = f"`{found['rule']}`", percent(found["agreement"]), smallest[0]
        rows.append(row)
    header = ["Model", "Width", "Ignored powers of ten", "Rule", "Agreement"]
    return markdown_table([*header, "Smallest counter-example"], rows)


def distances() -> str:
    rows = (
        [
            f"`{model}`",
            x["a"][1],
            x["compared"],
            "{:.1e} ({:.1e} to {:.1e})".format(x["mean_distance"], *x["interval"]),
            "{distance:.2g} at {a}, {b}".format(**x["farthest"]),
        ]
        for model in _models("distances")
        for x in [read_result(f"distances/{model}")]
    )
    header = [
        "Model",
        "Operands below",
        "Pairs compared",
        "Mean distance (95% interval)",
        "Greatest",
    ]
    return markdown_table(header, rows)


def separations() -> str:
    rows = (
        [f"`{PurePath(x['workdir']).name}`", x["step"], percent(x["id_accuracy"])]
        + [f"{share:.2f}" for share in (x["separation"], x["full_separation"], result["chance"])]
        for result in (read_result(f"repr/{name}") for name in _models("repr"))
        for x in result["panels"]
    )
    header = ["Model", "Step", "Correct in range", "Separation in 3-D", "In all dimensions"]
    return markdown_table([*header, "Chance"], rows)


TABLES = [found_rules, distances, separations]
