"""Runs many dialogues at once, or counts the requests that they would need."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.completion import FAILED, PROMPT_CUT, Completion
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.served.client import Client, Replies, Request, RequestError, Response
from arith_jax.served.dialogue import Dialogues
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks.base import Problem

_MAX_WARNINGS = 3


class Served:
    """An `Answerer` whose model is behind an OpenAI-compatible endpoint."""

    def __init__(
        self, experiment: Experiment, run: RunDirectory, url_is_named: bool = False
    ) -> None:
        """Connects to the run's endpoint.

        `url_is_named` says that the present command gave the URL, not only the stored run.
        """
        if hosts.count() > 1:
            raise InputError("An endpoint needs one host alone. Leave out --distributed.")
        self._run, self._url_is_named = run, url_is_named
        self._dialogues = Dialogues(experiment, experiment.config.endpoint.api)
        self._replies = Replies(run.replies)
        self._warned: set[str] = set()

    @functools.cached_property
    def client(self) -> Client:
        return Client(self._run, self._url_is_named)

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        client, over = self.client, threading.Event()

        def complete_one(problem: Problem) -> Completion | None:
            asked: list[Request] = []

            def answer(request: Request) -> Response | None:
                asked.append(request)
                return (
                    None if over.is_set() else self._replies.find(request) or client.send(request)
                )

            try:
                done = self._follow(problem, answer)[0]
                if done and done.cut_off == PROMPT_CUT:  # The same command asks again.
                    self._replies.forget(asked[-1])
                    self._warn("The server dropped part of a long dialogue. Raise its context.")
                return done
            except RequestError as error:
                self._warn(str(error))
                return Completion((str(error),), error.kind, (), (), None)
            except BaseException:
                over.set()
                raise

        pool = ThreadPoolExecutor(client.concurrency)
        try:
            futures = {x: pool.submit(complete_one, x) for x in dict.fromkeys(problems)}
            with progress_bar("endpoint", len(futures), "problems", leave=False) as bar:
                for future in as_completed(futures.values()):
                    future.result()
                    bar.update()
        finally:
            over.set()
            pool.shutdown(wait=False, cancel_futures=True)
        return [done for problem in problems if (done := futures[problem].result())]

    def _follow(
        self, problem: Problem, answer: Callable[[Request], Response | None]
    ) -> tuple[Completion | None, int]:
        """Follows a problem's dialogue as far as there are replies, and counts them."""
        dialogue, turns = self._dialogues.of(problem), 0
        try:
            request = next(dialogue)
            while reply := answer(request):
                turns += 1
                request = dialogue.send(reply)
        except StopIteration as end:
            return end.value, turns
        return None, turns

    def _warn(self, cause: str) -> None:
        if cause not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(cause)
            say(f"warning: A request failed. {cause}")


class Counting(Served):
    """An `Answerer` that sends nothing, and counts the requests that its problems would need.

    Where the environment replies, it assumes that the model takes the reference's turns.
    """

    def __init__(self, experiment: Experiment, run: RunDirectory) -> None:
        super().__init__(experiment, run)
        self._counted = set[Problem]()
        self.totals: dict[str, Any] = {"dry_run": True, "problems": 0, "requests": 0, "stored": 0}

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        for problem in set(problems) - self._counted:
            done, turns = self._follow(problem, self._replies.find)
            needed = 0 if done else max(self._dialogues.turns_needed(problem) - turns, 1)
            for key, count in (("problems", 1), ("requests", needed), ("stored", turns)):
                self.totals[key] += count
        self._counted.update(problems)
        return [Completion((), FAILED, (), (), None)] * len(problems)
