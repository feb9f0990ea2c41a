"""Turns other people's weights into a run directory."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from arith_jax.config.changed_defaults import stored_config
from arith_jax.config.presets import resolve_config
from arith_jax.config.schema import dimensions, flatten
from arith_jax.exchange.assumptions import imported_config
from arith_jax.exchange.found import Found
from arith_jax.exchange.probe import Origin, probe
from arith_jax.exchange.sources import read_source
from arith_jax.exchange.vocabulary import as_symbols, token_names
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END
from arith_jax.run import Run, load_run
from arith_jax.runtime.progress import say
from arith_jax.storage import checkpoints, files, paths
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import Params, PathLike


def import_model(
    source: PathLike,
    workdir: PathLike,
    config: PathLike | ConfigDict | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    vocabulary: str | Sequence[str] | None = None,
) -> Run:
    """Imports a minGPT, nanoGPT, GPT-2, Llama or Qwen3 model as a run, and loads that run.

    The model must have one token for each of the format's symbols. No pickled code is run. The
    import prints each assumption that it made, such as the number of heads, on standard error. It
    also scores up to 1,000 problems, so that a wrong assumption shows. Folders and safetensors need
    the `pretrained` extra. docs/models.md describes the sources.

    Args:
        source: A PyTorch or safetensors file, or a folder that `transformers` or `export_run`
            wrote.
        workdir: The directory of the new run, which must be new or empty.
        config: A preset's name, the path of a config file, or a `ConfigDict`. The config names the
            task and the format. For a folder that `export_run` wrote, the default is the exported
            run's config. For any other source, the default is that of minGPT's adder.
        overrides: Config keys to change, with their new values, as in `{"model.heads": 4}`.
        vocabulary: The model's tokens, in the order of their ids, as a list or a string. A string
            is split at its spaces, or into single characters if it has no spaces. By default, the
            source's tokenizer gives the order. Without a tokenizer, the ids follow the format's
            vocabulary.

    Returns:
        The new `Run`, which holds the imported weights as its step 0.

    Example:
        >>> folder = arith_jax.export_run("runs/quickstart", "exports/to_import")["out"]
        >>> imported = arith_jax.import_model(folder, "runs/imported")
        >>> answers = imported.ask("349+705")  # ["1054"]
    """
    base = None if config is None else resolve_config(config, None)
    report = import_weights(source, workdir, base, overrides or {}, vocabulary)
    say(describe_import(report))
    return load_run(workdir, step=0)


def import_weights(
    source: PathLike,
    workdir: PathLike,
    base: ConfigDict | None,
    overrides: Mapping[str, Any],
    vocabulary: str | Sequence[str] | None,
) -> dict[str, Any]:
    """Gives what `import --json` prints. All is checked before anything is written."""
    found = read_source(paths.path_of(source))
    if base is None and found.config:
        base = stored_config(found.config)
    experiment, params, ids, assumed, probed = _best_reading(found, base, overrides, vocabulary)
    config = experiment.config
    origin: dict[str, Any] = {"kind": "mingpt" if found.path.is_file() else "folder"}
    origin |= {"sha256": found.sha256} | ({"ids": ids} if ids and ids != sorted(ids) else {})
    run = RunDirectory(paths.path_of(workdir), config, origin)
    run.exists()
    report = {"task": config.task, **dimensions(config.model), "assumed": assumed, **probed}
    with run.writing(experiment.identity, experiment.parameter_count):
        if not checkpoints.saved_steps(run.checkpoints):
            checkpoints.save(run.checkpoints, 0, params=params)
        files.write_json(run.path / "import.json", report)
    return {"workdir": str(run.path), **report}


class _Reading(NamedTuple):
    """Holds the model that one choice of an end token gives, and what `probe` found of it."""

    experiment: Experiment
    params: Params
    ids: list[int] | None
    assumed: list[str]
    probed: dict[str, Any]


def _best_reading(
    found: Found,
    base: ConfigDict | None,
    overrides: Mapping[str, Any],
    vocabulary: str | Sequence[str] | None,
) -> _Reading:
    """Reads the model. Where its files name several end tokens, it finds the one that it writes."""
    given, readings = flatten(overrides), list[_Reading]()
    stated = "heads" in found.stated or found.has_our_names
    heads: Origin = "stated" if stated else "given" if "model.heads" in given else "assumed"
    for first in range(max(len(found.ends), 1)):
        tried = dataclasses.replace(found, ends=found.ends[first:] + found.ends[:first])
        config, assumed = imported_config(tried, base, given)
        ids = None if found.has_our_names else _match_tokens(tried, config, vocabulary, assumed)
        if any(x.ids == ids for x in readings):
            continue
        experiment = Experiment.from_config(config)
        params = found.params(experiment.abstract_params(), ids)
        readings.append(
            _Reading(experiment, params, ids, assumed, probe(experiment, params, heads))
        )
    best = max(readings, key=lambda x: x.probed["correct"])
    if len(readings) > 1 and best.ids:
        end = best.ids[best.experiment.format.ids[END]]
        best.assumed.append(
            f"Its files name several end tokens. Only id {end} ends an output here, since it gave "
            "the most right answers."
        )
    return best


def describe_import(report: Mapping[str, Any]) -> str:
    lines = [
        "Imported {layers} layers of {heads} heads and width {width} into {workdir}.".format(
            **report
        ),
        *(f"Assumed: {sentence}" for sentence in report["assumed"]),
        "It answers {correct:,} of {probed:,} problems of {task} correctly.".format(**report),
    ]
    return "\n".join([*lines, *(f"warning: {sentence}" for sentence in report["warnings"])])


def _match_tokens(
    found: Found, config: ConfigDict, vocabulary: str | Sequence[str] | None, assumed: list[str]
) -> list[int] | None:
    """Returns the source's id for each of the format's tokens.

    Those that it lacks become spare ones.
    """
    text_format, names = Experiment.from_config(config).format, token_names(found, vocabulary)
    if names is None:
        written = list(map(text_format.written, text_format.vocabulary))
        shown = " ".join(written if len(written) <= 16 else [*written[:4], "...", *written[-6:]])
        if len(written) != found.vocabulary_size:
            raise found.refusal(
                f"its vocabulary is {found.vocabulary_size:,} tokens, and that of {config.task} in "
                f"the {config.format.name} format {len(written):,}: {shown}. Give another config, "
                "or list its tokens with --vocabulary"
            )
        assumed.append(f"Its ids stand for {shown}. --vocabulary gives another order.")
        return None
    symbols = as_symbols(found, names, text_format)
    spare = [x for x in symbols if x not in text_format.ids]
    config.format.spare_tokens = " ".join([*config.format.spare_tokens.split(), *spare])
    ids = {symbol: index for index, symbol in enumerate(symbols)}
    return [ids[x] for x in Experiment.from_config(config).format.vocabulary]
