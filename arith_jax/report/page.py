"""Writes a report: the page, and beside it the files that it shows."""

import base64
import importlib.resources
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from arith_jax import __version__
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.ranking import ranked
from arith_jax.comparison.settings import (
    FIT,
    Setting,
    labelled,
    require_known_names,
    settings_of,
    varied_keys,
)
from arith_jax.errors import InputError, quoted
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import attention_maps
from arith_jax.plots import curves, heat
from arith_jax.plots.lengths import length_figure
from arith_jax.plots.percent import percent
from arith_jax.plots.rounds import rounds_figures
from arith_jax.plots.style import save
from arith_jax.report import ranking, tables
from arith_jax.report.markup import Bold, as_latex, as_markdown
from arith_jax.report.results import summaries
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path
from arith_jax.types import PathLike

PAGE = "index.html"
_SUMMARY = "summary.json"
_ATTENDED_LENGTH = 4


def write_report(
    directories: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    curve: Sequence[str] = (),
    panel: Sequence[str] = (),
    threshold: float = FIT,
    names: Mapping[str, str] | None = None,
    caption: str | None = None,
    label: str = "tab:lengths",
) -> dict[str, Any]:
    """Writes a page with tables and figures, and returns what `arith-jax report --json` prints.

    Args:
        directories: Every run at or below these is read.
        out: A new or empty directory, or an earlier report.
        curve: Config keys whose values make a curve, and a row of a table.
        panel: Config keys whose values make a figure, and a column of the table across tasks.
        threshold: The accuracy from which a run has fit, and a length is reached.
        names: What to show in place of a name or a word of one, as in `{"rope": "RoPE"}`.
        caption: The first sentence of the caption of the table across tasks.
        label: That table's label in LaTeX.
    """
    directories = [directories] if isinstance(directories, str | os.PathLike) else directories
    curve, panel = (x.split(",") if isinstance(x, str) else x for x in (curve, panel))
    if not re.fullmatch(r"[\w:.-]+", label, re.ASCII):
        raise InputError(f"A label has letters, digits and : . - _ alone, unlike {quoted(label)}.")
    folder = paths.path_of(out)
    earlier = _earlier_files(folder)
    runs = summaries(directories, threshold, names or {})
    settings = settings_of(runs)
    named, panels = labelled(settings), chosen_panels(settings, curve, panel)
    require_known_names(settings, [*named, *(y for x in panels for y in (x.title, *x.lines))])
    files.write_json(folder / _SUMMARY, {"files": earlier, "runs": runs})
    written = [PAGE]

    def figures(stem: str, drawn: Iterable[Figure]) -> list[str]:
        """Saves the figures, and returns their PNGs in base64."""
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
    overview = ranking.overview(panels, caption, label)
    ranks = {
        "table": [overview] if overview else [],
        "ranking": ranking.ranked_tables(panels, label),
    }
    texts = {
        f"{stem}.{suffix}": "\n".join(map(write, own))
        for stem, own in ranks.items()
        for suffix, write in (("tex", as_latex), ("md", as_markdown))
        if own
    }
    for name, text in texts.items():
        files.write_bytes(folder / name, text.encode(errors="replace"))
        written.append(name)
    with progress_bar("report", 7 + len(named), "figures") as bar:
        images = {
            "lengths": figures("lengths", map(length_figure, filter(ranked, panels))),
            "repetition": figures("repetition", heat.repetition_figures(named)),
            "rounds": figures("rounds", rounds_figures(named)),
            "learning": figures("learning", curves.learning_figures(panels, "id_accuracy"))
            + figures("loss", curves.learning_figures(panels, "mean_loss")),
            "splits": figures("splits", curves.split_figures(named))
            + figures("rule", curves.learning_figures(panels, "rule_agreement")),
        }
        attention = {}
        for index, (name, setting) in enumerate(named.items()):
            about, drawn = _attention(name, setting)
            attention[name] = about, figures(f"attention_{index + 1}", drawn)

    with files.replacing(folder / PAGE) as file:
        shown = {
            "images": images,
            "attention": attention,
            "ranks": [*ranks["table"], *ranks["ranking"]],
            "texts": texts,
        }
        page = _render(named, **shown, runs=rows["runs"])
        file.write(page.encode(errors="replace"))
    for stale in set(earlier) - set(written):
        (folder / Path(stale).name).unlink(missing_ok=True)
    files.write_json(folder / _SUMMARY, {"files": written, "runs": runs})
    listed = [str(folder / name) for name in (*written, _SUMMARY)]
    return {"html": listed[0], "files": listed, "runs": len(runs), "settings": len(settings)}


def _earlier_files(folder: Path) -> list[str]:
    """Returns the files of the report that this one replaces."""
    if (folder / _SUMMARY).is_file():
        return files.read_json(folder / _SUMMARY).get("files", [])
    files.require_vacant(folder, "report")
    return []


def _attention(name: str, setting: Setting) -> tuple[str, list[Figure]]:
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
    maps = attention_maps(experiment, loaded.params, problem)
    return caption, [heat.attention_figure(maps, name)]


def _render(named: Mapping[str, Setting], **content: Any) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = lambda x: "" if x is None else percent(x)
    environment.filters["whole"] = lambda x: "" if x is None else f"{x:,.0f}"
    environment.tests["bold"] = lambda x: isinstance(x, Bold)
    template = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    settings = list(named.values())
    varied, first = varied_keys(settings), settings[0].runs[0]["settings"]
    mistakes = {name: tables.mistakes(setting) for name, setting in named.items()}
    counts = [found["counts"] for found in mistakes.values()]
    return environment.from_string(template).render(
        **content,
        version=__version__,
        fit=f"{100 * settings[0].threshold:g}%",
        named=named,
        varied=varied,
        shared={key: value for key, value in first.items() if key not in varied},
        mistakes={name: found for name, found in mistakes.items() if found["examples"]},
        bigrams={name: x for name, one in named.items() if (x := tables.beside_bigram(one))},
        kinds=[kind for kind in tables.kinds_in(counts) if any(x[kind] for x in counts)],
        max_maps=heat.MAX_ATTENTION_MAPS,
        max_heads=heat.MAX_HEADS,
    )
