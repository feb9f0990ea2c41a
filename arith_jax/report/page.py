"""Writes a report: the page, and beside it the files that it shows."""

import base64
import importlib.resources
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from arith_jax import __version__
from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import attention_maps
from arith_jax.plots import curves, heat
from arith_jax.plots.groups import FIT, Setting, labelled, settings_of, varied_keys
from arith_jax.plots.lengths import length_figures
from arith_jax.plots.panels import chosen_panels
from arith_jax.plots.percent import percent
from arith_jax.plots.rounds import rounds_figures
from arith_jax.plots.style import save
from arith_jax.report import ranking, tables
from arith_jax.report.summary import each_seed_once, find_runs, summarize
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path
from arith_jax.types import PathLike

PAGE = "index.html"
_SUMMARY = "summary.json"
_ATTENDED_LENGTH = 4


def write_report(
    directories: Sequence[PathLike],
    out: PathLike,
    curve: Sequence[str] = (),
    panel: Sequence[str] = (),
) -> dict[str, Any]:
    """`curve` and `panel` are config keys, which arrange the figure and the tables by length."""
    folder = paths.path_of(out)
    earlier = _earlier_files(folder)
    runs = each_seed_once([summarize(run) for run in find_runs(directories)])
    settings = settings_of(runs)
    named, panels = labelled(settings), chosen_panels(settings, curve, panel)
    files.write_json(folder / _SUMMARY, {"files": earlier, "runs": runs})
    written = [PAGE]

    def figures(stem: str, drawn: Iterable[Figure]) -> list[str]:
        """Saves them, and gives their PNGs in base64."""
        images = []
        for index, figure in enumerate(drawn):
            name = f"{stem}_{index + 1}" if index else stem
            save(figure, folder / f"{name}.png")
            written.extend([f"{name}.png", f"{name}.pdf"])
            images.append(base64.b64encode((folder / f"{name}.png").read_bytes()).decode())
        bar.update()
        return images

    rows = tables.csv_tables(named)
    for name, table in rows.items():
        tables.write_csv(folder / f"{name}.csv", table)
        written.append(f"{name}.csv")
    ranks = ranking.ranked_tables(panels)
    texts = {
        "ranking.md": "\n".join([*map(ranking.as_markdown, ranks), ranking.NOTE + "\n"]),
        "ranking.tex": "\n".join(map(ranking.as_latex, ranks)),
    }
    for name, text in texts.items() if ranks else ():
        files.write_bytes(folder / name, text.encode(errors="replace"))
        written.append(name)
    with progress_bar("report", 7 + len(named), "figures") as bar:
        images = {
            "lengths": figures("lengths", length_figures(panels)),
            "repetition": figures("repetition", heat.repetition_figures(settings)),
            "rounds": figures("rounds", rounds_figures(settings)),
            "learning": figures("learning", curves.learning_figures(settings, "id_accuracy"))
            + figures("loss", curves.learning_figures(settings, "loss")),
            "splits": figures("splits", curves.split_figures(settings))
            + figures("rule", curves.learning_figures(settings, "rule_agreement")),
        }
        attention = {}
        for index, (name, setting) in enumerate(named.items()):
            caption, drawn = _attention(setting)
            attention[name] = caption, figures(f"attention_{index + 1}", drawn)

    with files.replacing(folder / PAGE) as file:
        shown = {"images": images, "attention": attention, "ranks": ranks, "texts": texts}
        page = _render(named, **shown, runs=rows["runs"])
        file.write(page.encode(errors="replace"))
    for stale in set(earlier) - set(written):
        (folder / Path(stale).name).unlink(missing_ok=True)
    files.write_json(folder / _SUMMARY, {"files": written, "runs": runs})
    listed = [str(folder / name) for name in (*written, _SUMMARY)]
    return {"html": listed[0], "files": listed, "runs": len(runs), "settings": len(settings)}


def _earlier_files(folder: Path) -> list[str]:
    """Those of the report that this one replaces."""
    if (folder / _SUMMARY).is_file():
        return files.read_json(folder / _SUMMARY).get("files", [])
    files.require_vacant(folder, "report")
    return []


def _attention(setting: Setting) -> tuple[str, list[Figure]]:
    """Returns a caption and the attention maps of the lowest seed, or why there are none."""
    if setting["few_shot"]:
        return "A prompted model has no maps here.", []
    try:
        loaded = LoadedModel.load(setting.runs[0]["workdir"])
    except InputError as error:
        return str(error), []
    experiment, config = loaded.experiment, loaded.run.config
    if not experiment.model().attending:
        return "This model has no attention.", []
    task, length = experiment.task, min(config.data.digits, _ATTENDED_LENGTH)
    problem = task.draw(np.random.RandomState(0), [length] * task.operand_count, 0.1)
    caption = f"Seed {config.seed} at step {loaded.step:,}, on {task.write_problem(problem)}."
    return caption, [heat.attention_figure(attention_maps(experiment, loaded.params, problem))]


def _render(named: Mapping[str, Setting], **content: Any) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = lambda x: "" if x is None else percent(x)
    environment.filters["whole"] = lambda x: "" if x is None else f"{x:,.0f}"
    template = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    settings = list(named.values())
    varied, first = varied_keys(settings), settings[0].runs[0]["settings"]
    mistakes = {name: tables.mistakes(setting) for name, setting in named.items()}
    counts = [found["counts"] for found in mistakes.values()]
    return environment.from_string(template).render(
        **content,
        version=__version__,
        ranks_note=ranking.NOTE,
        fit=f"{FIT:.0%}",
        named=named,
        varied=varied,
        shared={key: value for key, value in first.items() if key not in varied},
        mistakes={name: found for name, found in mistakes.items() if found["examples"]},
        bigrams={name: x for name, one in named.items() if (x := tables.beside_bigram(one))},
        kinds=[kind for kind in tables.kinds_in(counts) if any(x[kind] for x in counts)],
        max_maps=heat.MAX_ATTENTION_MAPS,
        max_heads=heat.MAX_HEADS,
    )
