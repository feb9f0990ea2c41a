"""Writes a report: the page, and beside it the files that it shows."""

import base64
import importlib.resources
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from arith_jax import __version__
from arith_jax.comparison import FIT
from arith_jax.comparison.names import labelled, varied_keys, warn_of_unused
from arith_jax.comparison.panels import Panel, chosen_panels
from arith_jax.comparison.published import PANEL
from arith_jax.comparison.ranking import Ranking, rankings
from arith_jax.comparison.rows import RunRow
from arith_jax.comparison.settings import Setting
from arith_jax.errors import InputError, quoted
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import attention_maps
from arith_jax.plots import curves, heat
from arith_jax.plots.lengths import length_figure
from arith_jax.plots.percent import percent
from arith_jax.plots.rounds import rounds_figures
from arith_jax.plots.style import caption_of, save
from arith_jax.plots.tuning import tuning_figures
from arith_jax.report import ATTENDED, tables
from arith_jax.report.markup import Bold, Table, as_latex, as_markdown
from arith_jax.report.ranking import overview, ranked_table, tuning_table
from arith_jax.report.results import read_settings
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path
from arith_jax.types import PathLike

PAGE = "index.html"
_SUMMARY = "summary.json"
_ATTENDED_LENGTH = 4
_OPTIONAL_DATA = "grids", "tuning"
"""The names of the CSV files that a report writes only if they have rows."""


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
    attention: int = ATTENDED,
    figures: bool = True,
    published: bool = False,
) -> dict[str, Any]:
    """Writes a report that compares runs, as an HTML page with its tables, figures and data files.

    The report reads the scores that the runs have stored, and scores nothing itself. For tables by
    length, first set `test.lengths` in the runs' config or call `Run.score_lengths`. Runs that
    differ only in their seed form one setting, and are averaged. docs/sweeps.md explains the tables
    and lists the files.

    Args:
        directories: A directory, or a list of directories. Every run at or below them is read.
        out: The directory to write. It must be new, be empty, or hold an earlier report, which is
            then replaced.
        curve: The config keys whose values name a curve in a figure, and a row in a table. By
            default, these are the keys in which the settings differ.
        panel: The config keys whose values get a figure of their own, and a column in the table
            across tasks. By default, each task gets one. If only `curve` is given, the panels
            follow the other keys in which the settings differ.
        threshold: The accuracy, from 0 to 1, that a run needs in its training range to count as
            fit. A setting also needs this accuracy at a length for that length to count as
            reached.
        names: Maps the name of a setting or a task, or one word of a name, to the text that is
            shown in its place, as in `{"rope": "RoPE"}`.
        caption: The first sentence of the caption of the table across tasks.
        label: The LaTeX label of the table across tasks.
        attention: The number of settings, counted from the first, whose attention maps are drawn.
            Drawing a setting's maps loads one of its runs.
        figures: If False, no figures are drawn, and only the tables, the data and the page are
            written.
        published: If True, the runs are reported among the published rows of the standard
            comparison of schemes, which are marked. Runs under another protocol are then refused.
            `compare_with_published` trains runs under that protocol.

    Returns:
        The dictionary that `arith-jax report --json` prints. It has the page's path as `html`, the
        paths of all `files`, and the numbers of `runs` and `settings`.

    Example:
        >>> report = arith_jax.write_report("runs/quickstart", "reports/quickstart", figures=False)
        >>> page = report["html"]  # The path of index.html
    """
    directories = [directories] if isinstance(directories, str | os.PathLike) else directories
    curve, panel = (x.split(",") if isinstance(x, str) else x for x in (curve, panel))
    if not re.fullmatch(r"[\w:.-]+", label, re.ASCII):
        raise InputError(f"A label has letters, digits and : . - _ alone, unlike {quoted(label)}.")
    if not (isinstance(attention, int) and attention >= 0):
        raise InputError(f"attention is a number of settings, such as 0 or 20, not {attention!r}.")
    names = names or {}
    if not all(isinstance(x, str) and x for pair in names.items() for x in pair):
        raise InputError('Each name is a text and its new text, as in {"rope": "RoPE"}.')
    output = _Output(paths.path_of(out))
    settings, found = read_settings(directories, threshold, published)
    panel = panel or PANEL * published
    named, panels = labelled(settings, names=names), chosen_panels(settings, curve, panel, names)
    warn_of_unused(names, settings, [*named, *(y for x in panels for y in (x.title, *x.lines))])
    ranks = [ranking for one in panels for ranking in rankings(one)]
    data = tables.DataTables(named, every_key=False)
    runs = list(data.runs())
    output.list_files(runs, output.earlier)  # A report that is interrupted stays a report.

    for name, rows in data.all().items():
        first = list(itertools.islice(rows, 1))
        if first or name not in _OPTIONAL_DATA:
            tables.write_csv(output.path(f"{name}.csv"), itertools.chain(first, rows))
    shown: dict[str, list[Table]] = {
        "table": list(filter(None, [overview(ranks, caption, label)])),
        "ranking": [ranked_table(x, label, number) for number, x in enumerate(ranks, 1)],
        "tuning": list(filter(None, [tuning_table(named, label)])),
    }
    texts = {
        f"{stem}.{suffix}": "\n".join(map(write, own))
        for stem, own in shown.items()
        for suffix, write in (("tex", as_latex), ("md", as_markdown))
        if own
    }
    for name, text in texts.items():
        output.write(name, text)
    images, maps = _draw(output, named, panels, ranks, attention) if figures else ({}, {})
    page = _render(
        named,
        tables=shown,
        texts=texts,
        images=images,
        attention=maps,
        runs=runs,
        superseded=len(found.superseded),
    )
    output.write(PAGE, page)
    listed = output.finish(runs)
    return {"html": listed[0], "files": listed, "runs": len(runs), "settings": len(settings)}


class _Output:
    """Writes a report's files, and removes those of the earlier report that it replaces."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.earlier = folder, _earlier_files(folder)
        self._written, self.captions = dict.fromkeys([PAGE]), list[str]()

    def path(self, name: str) -> Path:
        """Returns the path of a file that is about to be written."""
        self._written[name] = None
        return self._folder / name

    def write(self, name: str, text: str) -> None:
        """Writes a text file."""
        files.write_bytes(self.path(name), text.encode(errors="replace"))

    def figures(self, stem: str, drawn: Iterable[Figure]) -> list[str]:
        """Saves the figures as PNG and PDF, and returns the PNGs in base64."""
        images = []
        for index, figure in enumerate(drawn):
            name = f"{stem}_{index + 1}" if index else stem
            save(figure, png := self.path(f"{name}.png"))
            self.captions.append(f"{self.path(f'{name}.pdf').name}: {caption_of(figure)}\n")
            images.append(base64.b64encode(png.read_bytes()).decode())
        return images

    def list_files(self, runs: Sequence[tables.Row], names: Iterable[str]) -> None:
        """Writes the summary, which marks the folder as a report and lists its files."""
        files.write_json(self._folder / _SUMMARY, {"files": list(names), "runs": runs})

    def finish(self, runs: Sequence[tables.Row]) -> list[str]:
        """Removes what only the earlier report had, and returns all files, the page first."""
        for stale in set(self.earlier) - set(self._written):
            (self._folder / Path(stale).name).unlink(missing_ok=True)
        self.list_files(runs, self._written)
        return [str(self._folder / name) for name in (*self._written, _SUMMARY)]


def _draw(
    output: _Output,
    named: Mapping[str, Setting],
    panels: Sequence[Panel],
    ranks: Sequence[Ranking],
    attended: int,
) -> tuple[dict[str, list[str]], dict[str, tuple[str, list[str]]]]:
    """Saves all figures. Returns their images by kind, and each attention map with its caption."""
    drawn: dict[str, Iterable[Figure]] = {
        "lengths": (length_figure(x) for x in ranks if any(row.shares for row in x.main_rows)),
        "beyond": curves.beyond_figures(ranks),
        "operands": heat.grid_figures(named),
        "tuning": tuning_figures(panels),
        "repetition": heat.repetition_figures(named),
        "rounds": rounds_figures(named),
        "learning": curves.learning_figures(panels, "id_accuracy"),
        "loss": curves.learning_figures(panels, "mean_loss"),
        "splits": curves.split_figures(named),
        "rule": curves.learning_figures(panels, "rule_agreement"),
    }
    loadable = [
        (name, run)
        for name, x in named.items()
        for run in [y for y in x.runs if y.shown and y.workdir][:1]
    ]
    images, maps = {}, {}
    with progress_bar("report", len(drawn) + len(loadable[:attended]), "figures") as bar:
        for stem, figures in drawn.items():
            images[stem] = output.figures(stem, figures)
            bar.update()
        for number, (name, run) in enumerate(loadable[:attended], 1):
            caption, figures = _attention(name, run)
            maps[name] = caption, output.figures(f"attention_{number}", figures)
            bar.update()
    output.write("captions.txt", "\n".join(output.captions))
    return images, maps


def _earlier_files(folder: Path) -> list[str]:
    """Returns the files of the report that this one replaces."""
    if (folder / _SUMMARY).is_file():
        return files.read_json(folder / _SUMMARY).get("files", [])
    files.require_vacant(folder, "report")
    return []


def _attention(name: str, run: RunRow) -> tuple[str, list[Figure]]:
    """Returns a caption and the shown checkpoint's attention maps, or why there are none."""
    if run["few_shot"]:
        return "A prompted model has no maps here.", []
    try:
        loaded = LoadedModel.load(run.workdir, run.shown.step if run.shown else None)
    except InputError as error:
        return str(error), []
    experiment, config = loaded.experiment, loaded.run.config
    if not any(x.attends and x.path == ("attention",) for x in experiment.model().census):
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
    varied, first = varied_keys(settings), settings[0].keys
    mistakes = {name: tables.mistakes(setting) for name, setting in named.items()}
    counts = [found["counts"] for found in mistakes.values()]
    return environment.from_string(template).render(
        **content,
        version=__version__,
        apart=sum(run.scores_apart for setting in settings for run in setting.runs),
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
