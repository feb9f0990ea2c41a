"""Takes a config to a finished run: checks it, creates the run's directory and trains the model."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from arith_jax.config.changed_defaults import settled
from arith_jax.config.model_source import source_of
from arith_jax.config.presets import resolve_config
from arith_jax.conformance.checks import require_trainable, require_usable_loss
from arith_jax.data.labels import IN_MEMORY, Labelled, Labels, require_writable
from arith_jax.data.own_splits import describe_data
from arith_jax.errors import InputError
from arith_jax.evals.mistakes import how_scored
from arith_jax.experiment import Experiment
from arith_jax.pretrained.weights import load_weights
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import say
from arith_jax.served.client import Client
from arith_jax.storage import checkpoints, files, paths
from arith_jax.storage.identity import weights_digest
from arith_jax.storage.rundir import RunDirectory
from arith_jax.training.early_stop import EarlyStop
from arith_jax.training.feeds import feed_of
from arith_jax.training.few_shot import count_requests_of_run, score_prompted
from arith_jax.training.finished import standing_result
from arith_jax.training.init_from import inherit
from arith_jax.training.loop import train
from arith_jax.training.memory_check import require_memory_for_data, require_memory_to_train
from arith_jax.training.plan import Plan
from arith_jax.training.programs import KeptPrograms, Programs
from arith_jax.training.run_state import RunState
from arith_jax.types import Params, PathLike


def train_run(
    config: PathLike | ConfigDict,
    workdir: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    dry_run: bool = False,
    on_metrics: Callable[[dict[str, Any]], Any] | None = None,
    labels: Labels | None = None,
) -> dict[str, Any]:
    """Trains a model from a config, stores the run in `workdir` and returns its result.

    If `workdir` already holds this run, training resumes from the newest checkpoint. If that run
    has finished, its stored result is returned and nothing is trained.

    Args:
        config: A preset's name, the path of a config file, or a config made from
            `default_config()`.
        workdir: The run's directory. It must be new or empty, or already hold this same run.
        overrides: Config keys to change, with their new values, such as
            `{"seed": 1, "model.dropout": 0.0}`.
        dry_run: Whether only to count the requests that the run would send to its endpoint.
            A dry run sends and stores nothing. It needs a config that sets `endpoint.url`.
        on_metrics: A function that is called with each new row of `metrics.jsonl`, as a dict.
            With several hosts, only the lead host calls it.
        labels: Problems to use as the train split, each with the answer to train on, which may be
            wrong. Give a mapping such as `{"1+2": "4"}`, or pairs such as `[("1+2", "4")]`.
            `labels` cannot be combined with `data.train_file`.

    Returns:
        The dict that `arith-jax train --json` prints. Among its keys are the last `step` and its
        `loss`, the `workdir`, and the exact match on the train, test and out-of-distribution splits
        as `train_accuracy`, `id_accuracy` and `ood_accuracy`. A dry run instead returns the numbers
        of `problems`, of `requests` still to send, and of replies already `stored`.

    Raises:
        InputError: If the config is invalid, `workdir` holds anything but this run, or training
            diverges.

    Example:
        >>> overrides = {"steps": 200, "lattice_sample": 0}
        >>> result = arith_jax.train_run("quickstart", "runs/200_steps", overrides)
        >>> step = result["step"]  # 200
        >>> accuracy = result["id_accuracy"]  # Exact match on the test split, from 0 to 1.
    """
    resolved = resolve_config(config, overrides)
    if labels is not None:
        if resolved.data.train_file not in ("", IN_MEMORY):
            raise InputError("Give labels or data.train_file, not both.")
        resolved.data.update(train_file=IN_MEMORY, labels="given")
    opened = _open(resolved, workdir, labels)
    experiment, run, plan, is_new = opened
    if dry_run:
        _read_data(experiment)
        return count_requests_of_run(experiment, run, plan.final_tests)
    hosts.require_same("config", experiment.config.to_dict())
    result = None if is_new else hosts.on_lead(lambda: standing_result(experiment, run))
    if result is None:
        result = _prompt(opened) if experiment.config.few_shot else _train_alone(opened, on_metrics)
        resumed_from = result["timed_from"]
    else:
        resumed_from = result["step"]
    if "lattice" in result:
        for key in ("directory", "figure"):
            result["lattice"][key] = str(run.path / result["lattice"][key])
    return {**result, "resumed_from": resumed_from, "workdir": str(run.path)}


def train_group(
    runs: Mapping[str, ConfigDict], kept: KeptPrograms | None = None
) -> dict[str, Exception]:
    """Trains runs that have the same `group_key` together, and returns their errors.

    `runs` maps each work directory to its config. The result maps the work directory of each run
    that failed to its error. Runs that have already finished are skipped.
    """
    errors: dict[str, Exception] = {}
    by_shape: dict[Any, dict[str, RunState]] = collections.defaultdict(dict)
    with contextlib.ExitStack() as locks:
        for workdir, config in runs.items():
            try:
                opened = _open(config, workdir)
                if not opened.is_new and standing_result(opened.experiment, opened.run):
                    continue
                if config.few_shot:
                    _prompt(opened)
                    continue
                state = locks.enter_context(_begun(opened))
                # Dropout masks depend on the longest text, which a seed may not have drawn.
                by_shape[tuple(state.feed.shapes)][workdir] = state
            except InputError as error:
                errors[workdir] = error
        for states in by_shape.values():
            group = list(states.values())
            train(group, kept.of(group) if kept else Programs())
            errors |= {workdir: x.error for workdir, x in states.items() if x.error}
    return errors


class _Opened(NamedTuple):
    experiment: Experiment
    run: RunDirectory
    plan: Plan
    is_new: bool


def _open(config: ConfigDict, workdir: PathLike, labels: Labels | None = None) -> _Opened:
    """Checks the config, and that the directory is vacant or holds this same run."""
    source_of(config).check()  # Before any message could quote a URL that holds a key.
    run = RunDirectory(paths.path_of(workdir), config)
    is_new = not hosts.on_lead(run.exists)
    config = settled(config, [] if is_new else [RunDirectory.open(run.path).config])
    run = RunDirectory(run.path, config)
    experiment = Experiment.from_config(config, None if is_new else run, labels)
    return _Opened(experiment, run, Plan(experiment), is_new)


def _read_data(experiment: Experiment) -> None:
    """Reads the run's files, and refuses a given label that the format cannot write."""
    experiment.data.read_for_training()
    if experiment.config.data.labels == "given":
        for problem in experiment.data.splits.train:
            assert isinstance(problem, Labelled)
            require_writable(experiment.format, problem)


def _prompt(opened: _Opened) -> dict[str, Any]:
    experiment, run, plan, _ = opened
    _read_data(experiment)
    with _created(experiment, run) as params:
        return score_prompted(experiment, run, plan.final_tests, params)


def _train_alone(opened: _Opened, on_metrics: Any) -> dict[str, Any]:
    with _begun(opened) as state:
        state.on_metrics = on_metrics
        train([state], Programs())
        if state.error:
            state.run.store_failure(state.error)
            raise state.error
    return state.result


@contextlib.contextmanager
def _begun(opened: _Opened) -> Iterator[RunState]:
    """Makes the checks that need the data, creates or opens the run, and yields its `RunState`.

    The run's lock is held until the context exits.
    """
    experiment, run, plan, is_new = opened
    config, inherited = experiment.config, None
    require_memory_for_data(experiment)
    require_memory_to_train(experiment)
    if config.init_from and not hosts.on_lead(lambda: checkpoints.saved_steps(run.checkpoints)):
        inherited, record = inherit(experiment)
        experiment = dataclasses.replace(experiment, data=experiment.data.after(record))
    _read_data(experiment)
    if is_new:
        experiment.data.require_enough_tests()
        require_trainable(experiment)
    early_stop = EarlyStop(experiment, plan.probed_rule) if config.early_stop.enabled else None
    feed = feed_of(experiment, [*early_stop.validation, *early_stop.probes] if early_stop else [])
    if (context := config.model.context) and (read := sum(feed.shapes[-1]) - 1) > context:
        raise InputError(f"Training reads {read:,} tokens, and model.context is {context:,}.")
    if is_new:
        require_usable_loss(experiment, [target for _, target in feed.shapes])
    with _created(experiment, run) as params:
        if inherited:
            files.write_json(run.earlier, experiment.data.earlier or {})
        yield RunState(experiment, run, plan, feed, early_stop, inherited or params)


@contextlib.contextmanager
def _created(experiment: Experiment, run: RunDirectory) -> Iterator[Params | None]:
    """Creates or opens the run's directory, and holds its lock until the context exits.

    Yields the pretrained weights if the run starts from them and has no checkpoint yet, and
    otherwise None. The input is checked first, so bad input leaves no run behind.
    """
    checkpoint, params = experiment.checkpoint, None
    if not experiment.source.has_weights:  # A client checks its extra and its environment.
        Client(run, url_is_named=True)
    if checkpoint:
        for problems in filter(None, experiment.data.splits):
            experiment.codec.require_fitting(max(problems, key=lambda x: x.length))
        if not hosts.on_lead(lambda: checkpoints.saved_steps(run.checkpoints)):
            params = pretrained_params(experiment)
    if report := experiment.data.report:
        say(describe_data(report))
    say(how_scored(experiment.format, experiment.data.splits.train[0]))
    # Added tokens are drawn by the seed, so the blocks alone say which weights these are.
    first = {"weights": weights_digest(params["block_0"])} if params else {}
    with run.writing(experiment.identity | first, experiment.parameter_count):
        experiment.data.store(run)
        if checkpoint:
            checkpoint.store(run.pretrained)
        yield params


def pretrained_params(experiment: Experiment) -> Params:
    """Returns the weights that a pretrained model starts from."""
    assert experiment.checkpoint is not None
    return load_weights(experiment.checkpoint, experiment.abstract_params(), experiment.config.seed)
