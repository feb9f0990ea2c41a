"""Tables of speed and memory."""

import statistics
from collections.abc import Iterator
from typing import Any

from analysis.common import LATTICES, markdown_table, read_result, read_seeds
from arith_jax.comparison.settings import grouped

Rates = dict[str, dict[str, float]]
_HEADLINES = (
    *("The adder", "Training the paper's adder", "Training 2 layers of width 128", "Training 4"),
    *("Tutor", "Fine-tuning", "Training DeltaNet"),
)
"""The README's rows, which include the best ratio and the worst."""
_PEERS = {"compiled": "`torch.compile`", "torch": "eager PyTorch", "generate": "`generate`"}
_TRAINING = {
    "nano": "Training the paper's adder, steps",
    "mini": "Training the paper's multiplier, steps",
    "60_tokens": "Training 2 layers of width 128 on 60 tokens, steps",
    "150_tokens": "Training 2 layers of width 64 on 150 tokens, steps",
    "wide": "Training 4 layers of width 256 on 90 tokens, steps",
}
_H100_BYTES_A_SECOND = 3.35e12


def _spread(rates: dict[str, float], places: int = 0) -> str:
    places = places or (rates["median"] < 100) + (rates["median"] < 10)
    return "{median:,.{0}f} ({least:,.{0}f} to {greatest:,.{0}f})".format(places, **rates)


def _ratio(rates: Rates, side: str, other: str) -> str:
    return f"{rates[side]['median'] / rates[other]['median']:.2f}x"


def _fastest_peer(rates: Rates) -> str:
    return max(rates.keys() & _PEERS, key=lambda side: rates[side]["median"])


def _kinds_of_work() -> Iterator[tuple[str, Rates]]:
    """Yields each kind of work with its unit, and the rates of our side and its peers."""
    result = read_result("benchmarks")
    nano, mini = (result["lattice"][size]["pairs_per_second"] for size in ("nano", "mini"))
    yield "The adder's lattice, pairs", nano
    yield "A sample of 200,000 of them, pairs", nano | {"ours": nano["sample"]}
    yield "The multiplier's lattice, pairs", mini
    for name, title in _TRAINING.items():
        yield title, result["training"][name]["steps_per_second"]
    yield "Tutor rollouts of 80 digits", result["rollouts"]["rollouts_per_second"]
    for digits, found in result["lengths"]["against_t5"].items():
        yield f"`eval lengths` at {digits} digits, problems", found["problems_per_second"]
    for digits, found in result["pretrained"]["decoding"].items():
        yield f"t5-small at {digits} digits, problems", found["rates"]
    yield "Fine-tuning t5-small, steps", result["pretrained"]["fine_tuning"]["rates"]


def _mixers() -> Iterator[tuple[str, Rates]]:
    for name, title in {"deltanet": "DeltaNet", "lstm": "an LSTM"}.items():
        yield f"Training {title}, steps", read_result("pieces")["mixers"][name]["steps_per_second"]


def speed_in_full() -> str:
    return _against_peers(_kinds_of_work())


def speed_of_mixers() -> str:
    return _against_peers(_mixers())


def cost_of_pieces() -> str:
    rates = read_result("pieces")["steps_per_second"]
    titles = {x: f"`{x}`" for x in ("absolute", "fire", "deberta", "cope", "path")}
    titles["canon"] = "`absolute` with `model.canon=ABCD`"
    titles["without_triangle"] = "`absolute` with the plain `attend`"
    rows = ([title, _spread(rates[x]), _ratio(rates, "absolute", x)] for x, title in titles.items())
    return markdown_table(["Model", "Steps a second", "A step's time over `absolute`'s"], rows)


def cost_of_compiling() -> str:
    seconds = {k: statistics.median(x) for k, x in read_result("reuse")["cpu_seconds"].items()}
    titles = {"first": "The first, with an empty cache", "new_seed": "At a new seed"}
    titles["new_rate"] = "At a new learning rate"
    rows = (
        [title, f"{seconds[x]:.0f}", f"{seconds[x] / seconds['new_seed']:.2f}x"]
        for x, title in titles.items()
    )
    return markdown_table(["Run", "CPU seconds", "Time over that at a new seed"], rows)


def _against_peers(kinds: Iterator[tuple[str, Rates]]) -> str:
    rows = (
        [work, _spread(x["ours"]), _PEERS[peer], _spread(x[peer]), _ratio(x, "ours", peer)]
        for work, x in kinds
        for peer in [_fastest_peer(x)]
    )
    header = ["Work", "Our rate", "Fastest peer", "The peer's rate", "Speed-up"]
    return markdown_table(header, rows)


def speed() -> str:
    rows = (
        [work.rpartition(", ")[0] or work, _ratio(x, "ours", peer), _PEERS[peer]]
        for work, x in (*_kinds_of_work(), *_mixers())
        for peer in [_fastest_peer(x)]
        if work.startswith(_HEADLINES)
    )
    return markdown_table(["Work", "Our speed over the peer's", "Fastest peer"], rows)


def machine() -> str:
    result = read_result("benchmarks")
    row = [result["machine"], result["platform"]["cores"], f"{result['peak_flops'] / 1e9:.0f}"]
    header = ["Processor", "Cores", "Matrix-multiply peak, GFLOP/s", *result["versions"]]
    return markdown_table(header, [[*row, *result["versions"].values()]])


def other_feeds() -> str:
    rates = read_result("benchmarks")["training"]["nano"]["steps_per_second"]
    titles = {"fresh": "With `data.fresh`", "group": "32 seeds in one program, all their steps"}
    rows = ([title, _spread(rates[x]), _ratio(rates, x, "ours")] for x, title in titles.items())
    return markdown_table(["The adder", "Steps a second", "Over one run on a fixed set"], rows)


def fixed_costs() -> str:
    result = read_result("benchmarks")
    host, commands = result["host"]["cpu_seconds"], result["start_up"]
    titles = {"train": "Five training steps, from start to exit", "ask": "`ask`, likewise"}
    rows = [
        *([title, _spread(commands[x]["ours"], 2)] for x, title in titles.items()),
        ["A GPU's host, for 10⁸ wrong answers", _spread(host["wrong_answers"], 2)],
        ["A GPU's host, for a sample of 200,000", _spread(host["sample"], 3)],
    ]
    return markdown_table(["Work", "Seconds"], rows)


def h100() -> str:
    rates = read_result("h100")["lattice"]["pairs_per_second"]
    titles = {"ours": "All 10⁸ pairs", "sample": "A sample of 200,000"}
    rows = (
        [title, _spread(rates[side]), _spread(rates["compiled"]), _ratio(rates, side, "compiled")]
        for side, title in titles.items()
    )
    return markdown_table(["Work", "Our pairs a second", "`torch.compile`'s", "Speed-up"], rows)


def h100_counts() -> str:
    nano, tutor = (read_result(f"h100_counts/{name}")["programs"] for name in ("nano", "tutor"))
    programs = {
        "The adder's lattice": nano["lattice"],
        "Training it": nano["training"],
        "Training a group": nano["grouped_training"],
        "Tutor rollouts": tutor["decoding"],
        "Training DeltaNet": read_result("h100_counts/deltanet")["programs"]["training"],
        "Training an LSTM": read_result("h100_counts/lstm")["programs"]["training"],
    }
    rows = (
        [
            f"{title}: {x['per']}",
            f"{x['launches']:,.0f}",
            f"{x['traffic_bytes'] / 1e6:,.0f}",
            f"{x['host_waits']:g}",
            f"{1e3 * x['traffic_bytes'] / _H100_BYTES_A_SECOND:.2g}",
        ]
        for title, x in programs.items()
    )
    header = ["Work", "Launches", "Traffic, MB", "The host waits", "Estimated ms for that traffic"]
    return markdown_table(header, rows)


def rollout_growth() -> str:
    result = read_result("benchmarks")["rollouts"]
    rows = (
        [int(digits), result["grown"], f"{x:.2f}", f"{1e6 * x / int(digits) / result['grown']:.1f}"]
        for digits, x in result["growth"].items()
    )
    return markdown_table(["Digits", "Rollouts", "Seconds", "Microseconds a digit"], rows)


def lengths_growth() -> str:
    rows = (
        [int(length), x["problems"], f"{x['wall_seconds']:.0f}", f"{x['peak_bytes'] / 1e9:.2f}"]
        for length, x in read_result("benchmarks")["lengths"]["growth"].items()
    )
    return markdown_table(["Digits", "Problems", "Seconds", "Peak memory, GB"], rows)


def costs() -> str:
    """Returns a table for each processor, of the commands that gave the published results."""
    runs: dict[str, list[dict[str, Any]]] = {
        **{f"Full lattice, `{name}`": [read_result(f"lattice/{name}")] for name in LATTICES},
        **{
            f"`train --config={preset}`": list(read_seeds(preset).values())
            for preset in ("quickstart", "equivalence_add")
        },
        "`sweep --config=compare_positions`": [read_result("compare_positions")],
    }

    def row(command: str) -> list[str]:
        seconds = statistics.median(run["wall_seconds"] for run in runs[command])
        memory = max(run["peak_bytes"] for run in runs[command])
        return [command, f"{seconds:,.0f}", f"{memory / 1e9:.2f}"]

    return "\n".join(
        markdown_table(
            [f"On an {runs[alike[0]][0]['machine']}", "Seconds", "Peak memory of a process, GB"],
            map(row, alike),
        )
        for alike in grouped(runs, lambda command: runs[command][0]["machine"])
    )


TABLES = [
    speed,
    speed_in_full,
    speed_of_mixers,
    cost_of_pieces,
    cost_of_compiling,
    machine,
    other_feeds,
    fixed_costs,
    h100,
    h100_counts,
    rollout_growth,
    lengths_growth,
    costs,
]
