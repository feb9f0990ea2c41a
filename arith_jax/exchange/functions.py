"""Scores a model that lives in a user's own Python function."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.presets import resolve_config
from arith_jax.errors import InputError, quoted
from arith_jax.evals.loaded_model import LoadedModel, new_folder
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END, Outline
from arith_jax.inference.completion import Completion
from arith_jax.run import Run
from arith_jax.served.client import Response
from arith_jax.served.dialogue import Dialogues
from arith_jax.storage import paths
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks.base import Problem
from arith_jax.types import PathLike

Function = Callable[[list[str]], Sequence[str]]


def from_function(
    function: Function,
    config: PathLike | ConfigDict,
    workdir: PathLike,
    overrides: Mapping[str, Any] | None = None,
) -> Run:
    """Wraps a Python function as a `Run`, so that any model can be asked and scored.

    The `Run` supports `ask`, `trace`, `find_rule`, `score_lengths`, `score_lattice` and
    `score_file`. It has no weights, so methods such as `inspect` and `sample` raise `InputError`.

    Args:
        function: Takes a list of prompts, written as `arith-jax show` prints them, and returns a
            list with the text that follows each prompt. A text is read up to its end token or its
            first line break. If the format's environment replies to the model, the function is
            called again for each turn. Only one thread calls the function at a time.
        config: A preset's name, the path of a config file, or a `ConfigDict`. The config names the
            task and the format. Its `data.digits` sets the rule with which `score_lattice`
            compares the answers.
        workdir: The directory for results. Each call of `from_function` gets a new folder in it.
        overrides: Config keys to change, with their new values, as in `{"data.digits": 4}`.

    Returns:
        A `Run` whose answers come from the function.

    Example:
        >>> def add(prompts):  # A prompt is "0034900705", and its answer is written "450100".
        ...     return [f"{int(x[:5]) + int(x[5:]):06}"[::-1] for x in prompts]
        >>> exact = arith_jax.from_function(add, "quickstart", "runs/function")
        >>> answers = exact.ask("349+705")  # ["1054"]
    """
    if not callable(function):
        raise InputError("`from_function` takes a function from prompts to completions first.")
    resolved = resolve_config(config, overrides)
    experiment = Experiment.from_config(resolved)
    run = RunDirectory(paths.path_of(workdir), resolved, {"kind": "function"})
    return Run(
        LoadedModel(
            experiment, _Answerer(function, experiment), run, 0, subfolder=new_folder("function")
        )
    )


class _Answerer:
    """The function is called by one thread at a time."""

    def __init__(self, function: Function, experiment: Experiment) -> None:
        self._function, self._format, self._lock = function, experiment.format, threading.Lock()
        self._symbols = {self._format.written(x): x for x in self._format.vocabulary}
        longest_first = map(re.escape, sorted(self._symbols, key=len, reverse=True))
        self._word = re.compile("|".join([*longest_first, r"\S"]))
        replies = self._format.environment.replies
        self._dialogues = Dialogues(experiment, "completions") if replies else None

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        if self._dialogues:
            return self._by_turns(self._dialogues, problems)
        outlines = list(map(self._format.outline, problems))
        texts = self._call([self._format.join(outline.prompt) for outline in outlines])
        return list(map(self._completion, outlines, texts))

    def _call(self, prompts: list[str]) -> list[str]:
        with self._lock:
            given = self._function(prompts) if prompts else []
        texts = list(given) if hasattr(given, "__iter__") and not isinstance(given, str) else []
        if len(texts) != len(prompts) or not all(isinstance(text, str) for text in texts):
            raise InputError(
                f"The function must give a list of {len(prompts):,} strings, one for each prompt. "
                f"It gave {quoted(repr(given))}."
            )
        return texts

    def _completion(self, outline: Outline, text: str) -> Completion:
        """Scores a text, which ends at the end token, a line break or its own end."""
        words = self._word.findall(text.lstrip().partition("\n")[0])
        symbols = [*(self._symbols.get(word, word) for word in words), END]
        return Completion.of(
            self._format, outline, tuple(symbols[: symbols.index(END)]), None, None
        )

    def _by_turns(self, dialogues: Dialogues, problems: Sequence[Problem]) -> list[Completion]:
        """Completes the problems turn by turn.

        Where an environment replies, the function continues the text that an endpoint gets.
        """
        started, done = list(map(dialogues.of, problems)), dict[int, Completion]()
        waiting = {index: next(dialogue) for index, dialogue in enumerate(started)}
        while waiting:
            texts = self._call([request["prompt"] for request in waiting.values()])
            for index, text in zip(list(waiting), texts, strict=True):
                try:
                    waiting[index] = started[index].send(Response(text, whole=True))
                except StopIteration as end:
                    done[index] = end.value
                    del waiting[index]
        return [done[index] for index in range(len(problems))]
