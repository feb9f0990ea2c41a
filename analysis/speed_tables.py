"""Tables of speed and memory."""

import statistics
from typing import Any

from analysis.common import LATTICES, markdown_table, read_result, read_seeds

_SIDES = {
    "ours": "arith_jax",
    "cached": "PyTorch, key-value cache",
    "uncached": "PyTorch, no cache",
}


def _spread(rates: dict[str, float], places: int = 0) -> str:
    places = places or int(rates["median"] < 20)
    return "{median:,.{0}f} ({least:,.{0}f} to {greatest:,.{0}f})".format(places, **rates)


def _ratio(rates: dict[str, dict[str, float]], peer: str, places: int = 1) -> str:
    return f"{rates['ours']['median'] / rates[peer]['median']:.{places}f}x"


def _pretrained() -> dict[str, Any]:
    result = read_result("benchmarks")["pretrained"]
    decoding = {f"decoding at {digits} digits": x for digits, x in result["decoding"].items()}
    return decoding | {"a fine-tuning step": result["fine_tuning"]}


def _compiled() -> dict[str, dict[str, dict[str, float]]]:
    result = read_result("compiled")
    lattice = result["lattice"]["pairs_per_second"]
    return {
        "Lattice": lattice,
        "A sample of 200,000 pairs": lattice | {"ours": lattice["sample"]},
        "Training step": result["training"]["steps_per_second"],
        "Tutor rollouts": result["rollouts"]["rollouts_per_second"],
    }


def compiled_speed() -> str:
    rows = (
        [work, _spread(x["ours"]), _spread(x["compiled"]), _ratio(x, "compiled")]
        for work, x in _compiled().items()
    )
    return markdown_table(["Work", "Ours, a second", "`torch.compile`'s", "Our lead"], rows)


def h100() -> str:
    found = read_result("h100")["lattice"]
    rates, titles = (
        found["pairs_per_second"],
        {"ours": "All 10⁸ pairs", "sample": "A sample of 200,000"},
    )
    rows = (
        [
            title,
            _spread(rates[side]),
            _spread(rates["compiled"]),
            _ratio(rates | {"ours": rates[side]}, "compiled", 2),
        ]
        for side, title in titles.items()
    )
    return markdown_table(["Work", "Our pairs a second", "`torch.compile`'s", "Our lead"], rows)


def other_feeds() -> str:
    rates = _compiled()["Training step"]
    titles = {"fresh": "With `data.fresh`", "group": "32 seeds in one program, all their steps"}
    rows = (
        [title, _spread(rates[side]), f"{rates[side]['median'] / rates['ours']['median']:.0%}"]
        for side, title in titles.items()
    )
    return markdown_table(["Training", "Steps a second", "Of one run on a fixed set"], rows)


def fixed_costs() -> str:
    result = read_result("fixed_costs")
    seconds = result["host"]["seconds"] | result["start_up"]["seconds"]
    titles = {
        "tiles": "The host's work on 10⁸ pairs",
        "with_figure": "The same, with the result and figure",
        "ours": "Five training steps, from start to exit",
        "earlier": "The same in the first release",
    }
    return markdown_table(
        ["Work", "Seconds"], ([x, _spread(seconds[k], 2)] for k, x in titles.items())
    )


def pretrained_speed() -> str:
    sides = {
        "ours": "arith_jax",
        "torch": "PyTorch, a bare loop",
        "generate": "PyTorch, `generate`",
    }
    rows = (
        [
            work.capitalize(),
            sides[side],
            _spread(rates, 2),
            "" if side == "ours" else _ratio(x["rates"], side, 2),
            "" if side == "ours" else x.get("peer_batch", ""),
            f"{x['differing']} of {x['compared']}" if side == "generate" else "",
        ]
        for work, x in _pretrained().items()
        for side, rates in x["rates"].items()
    )
    header = ["Work", "Side", "Problems or steps a second", "Our lead", "Best batch"]
    return markdown_table([*header, "Texts that differ"], rows)


def speed() -> str:
    result = read_result("benchmarks")
    rates = result["lattice"]["model_s2"]["pairs_per_second"]
    rows = [
        *(
            [f"{work}, against `torch.compile`", _ratio(x, "compiled")]
            for work, x in _compiled().items()
        ),
        [
            "Lattice, against eager PyTorch without a cache (as the authors decode)",
            _ratio(rates, "uncached"),
        ],
        *(
            [f"`eval lengths` at {length} digits, against `transformers`' T5", ratio]
            for length, x in result["lengths"]["against_t5"]["nano"].items()
            for ratio in [_ratio(x["problems_per_second"], "t5")]
        ),
        *(
            [f"t5-small: {work}, against `transformers`", _ratio(x["rates"], "torch")]
            for work, x in _pretrained().items()
        ),
    ]
    return markdown_table(["Work", "arith_jax is faster by"], rows)


def lattice_speed() -> str:
    rows = (
        [
            f"`{model}`",
            title,
            _spread(result["pairs_per_second"][side]),
            "" if side == "ours" else _ratio(result["pairs_per_second"], side),
            f"{result['share_of_peak'][side]:.0%}",
            result["peer_batch"].get(side, ""),
            "" if side == "ours" else f"{result['differing'][side]} of {result['compared']:,}",
        ]
        for model, result in read_result("benchmarks")["lattice"].items()
        for side, title in _SIDES.items()
        if side in result["pairs_per_second"]
    )
    header = ["Weights", "Side", "Pairs a second", "Our lead", "Share of peak", "Best batch"]
    return markdown_table([*header, "Answers that differ"], rows)


def projection() -> str:
    rates = read_result("benchmarks")["lattice"]["mini"]["pairs_per_second"]
    rows = ([_SIDES[side], f"{10**8 / x['median'] / 3_600:.0f}"] for side, x in rates.items())
    return markdown_table(["Side", "Projected hours for 10⁸ products"], rows)


def training_speed() -> str:
    rows = (
        [
            f"`{preset}`",
            title,
            _spread(x["steps_per_second"][side]),
            "" if side == "ours" else _ratio(x["steps_per_second"], side),
            f"{x['share_of_peak'][side]:.0%}",
            f"{x['last_loss'][side]:.2f} at step {x['steps']}",
        ]
        for preset, x in read_result("benchmarks")["training"].items()
        for side, title in (("ours", "arith_jax"), ("torch", "PyTorch"))
    )
    header = ["Recipe", "Side", "Steps a second", "Our lead", "Share of peak", "Loss"]
    return markdown_table(header, rows)


def rollout_speed() -> str:
    rates = read_result("benchmarks")["rollouts"]["rollouts_per_second"]
    row = [_spread(rates["ours"]), _spread(rates["torch"]), _ratio(rates, "torch")]
    return markdown_table(["Our rollouts a second", "PyTorch's", "Our lead"], [row])


def rollout_growth() -> str:
    result = read_result("benchmarks")["rollouts"]
    rows = (
        [int(digits), result["grown"], f"{x:.2f}", f"{1e6 * x / int(digits) / result['grown']:.1f}"]
        for digits, x in result["growth"].items()
    )
    return markdown_table(["Digits", "Rollouts", "Seconds", "Microseconds a digit"], rows)


def machine() -> str:
    result = read_result("benchmarks")
    row = [result["machine"], result["platform"]["cores"], f"{result['peak_flops'] / 1e9:.0f}"]
    header = ["Processor", "Cores", "Matrix-multiply peak, GFLOP/s", *result["versions"]]
    return markdown_table(header, [[*row, *result["versions"].values()]])


def costs() -> str:
    rows = []
    for name in LATTICES:
        result = read_result(f"lattice/{name}")
        cost = [f"{result['wall_seconds']:,.0f}", f"{result['peak_bytes'] / 1e9:.2f}"]
        speed = f"{result['pairs_per_second']:,.0f}"
        rows.append([f"Full lattice, `{name}`", *cost, speed, result["machine"]])
    for preset in ("quickstart", "equivalence_add"):
        runs = read_seeds(preset).values()
        seconds = statistics.median(run["wall_seconds"] for run in runs)
        memory = max(run["peak_bytes"] for run in runs)
        cost = [f"{seconds:,.0f}", f"{memory / 1e9:.2f}"]
        rows.append([f"`train --config={preset}`", *cost, "", read_seeds(preset)[0]["machine"]])
    result = read_result("compare_positions")
    cost = [f"{result['wall_seconds']:,.0f}", f"{result['peak_bytes'] / 1e9:.2f} a process"]
    rows.append(["`sweep --config=compare_positions`", *cost, "", result["machine"]])
    return markdown_table(
        ["Command", "Seconds", "Peak memory, GB", "Pairs a second", "Processor"], rows
    )


def lengths_speed() -> str:
    rows = (
        [f"`{size}`", length, *map(_spread, rates.values()), _ratio(rates, "t5"), x["peer_batch"]]
        for size, lengths in read_result("benchmarks")["lengths"]["against_t5"].items()
        for length, x in lengths.items()
        for rates in [x["problems_per_second"]]
    )
    header = ["Size", "Digits", "Our problems a second", "T5's", "Our lead", "T5's best batch"]
    return markdown_table(header, rows)


def lengths_growth() -> str:
    rows = (
        [int(length), x["problems"], f"{x['wall_seconds']:.0f}", f"{x['peak_bytes'] / 1e9:.2f}"]
        for length, x in read_result("benchmarks")["lengths"]["growth"].items()
    )
    return markdown_table(["Digits", "Problems", "Seconds", "Peak memory, GB"], rows)


TABLES = [
    compiled_speed,
    h100,
    other_feeds,
    fixed_costs,
    pretrained_speed,
    projection,
    rollout_speed,
    rollout_growth,
    speed,
    lattice_speed,
    training_speed,
    machine,
    costs,
    lengths_speed,
    lengths_growth,
]
