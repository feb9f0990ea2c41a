"""One problem's turns between a served model and the environment, which runs here."""

import re
from collections.abc import Generator, Sequence
from typing import Any

import jax
import numpy as np

from arith_jax.config.model_source import request_changes
from arith_jax.data.encoding import encode_prompts, symbols_of
from arith_jax.envs.base import STRAY
from arith_jax.envs.output_tape import output_tape
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END, Span, Writer, without_end
from arith_jax.formats.transcript import Transcript
from arith_jax.inference.completion import PROMPT_CUT, TRUNCATED, Completion
from arith_jax.inference.predict import bucketed
from arith_jax.served.client import Request, Response, words_in
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN


class Requests:
    """Builds a request's body, for the chat or the completions API."""

    def __init__(self, experiment: Experiment, api: str) -> None:
        self._options, self._api = experiment.config.endpoint, api
        self._names, self._extra = request_changes(self._options)
        self.transcript = transcript = Transcript(experiment.format)
        shots = experiment.data.shots()
        self._lines = "".join(map(transcript.line, shots))
        self._messages = [self._message(turn) for x in shots for turn in transcript.turns(x)]

    def text(self, turns: Sequence[Span]) -> str:
        """Returns the prompt for completions: the very text that a model in process reads."""
        return self._lines + self.transcript.write(x for _, turn, _ in turns for x in turn).lstrip()

    def after(self, turns: Sequence[Span], tokens: int, stops: bool = True) -> Request:
        own = {"temperature": 0, "max_tokens": tokens + self._options.spare_tokens}
        own |= {"stop": self.transcript.stops} if stops else {}
        sent = {self._names[key]: x for key, x in own.items() if self._names[key]}
        request = {"model": self._options.model, **sent, **self._extra}
        if self._api == "chat":
            return request | {"messages": [*self._messages, *map(self._message, turns)]}
        return request | {"prompt": self.text(turns)}

    def _message(self, turn: Span) -> dict[str, str]:
        """Returns a turn as a chat message.

        The environment speaks as the user. Servers refuse a message that is empty.
        """
        role = "assistant" if turn.writer is Writer.MODEL else "user"
        return {
            "role": role,
            "content": self.transcript.write(without_end(turn.symbols)).strip() or END,
        }


_LAST_WORD = 8


class Dialogues:
    """Passes each problem's turns between the endpoint and the environment."""

    def __init__(self, experiment: Experiment, api: str) -> None:
        self._format, self._requests = experiment.format, Requests(experiment, api)
        self._transcript, environment = self._requests.transcript, experiment.format.environment
        self._init, self._step = jax.jit(environment.init), jax.jit(environment.step)
        self._chat = api == "chat"
        self._stop = re.compile("|".join(map(re.escape, self._transcript.stops)))

    def turns_needed(self, problem: Problem) -> int:
        """Counts the turns that a model needs if it follows the reference."""
        return sum(turn.writer is Writer.MODEL for turn in self._transcript.turns(problem))

    def of(self, problem: Problem) -> Generator[Request, Response, Completion]:
        """Yields each request, and takes its reply."""
        text_format, transcript = self._format, self._transcript
        outline, (question, *reference) = text_format.outline(problem), transcript.turns(problem)
        worked = [x for turn in reference for x in turn.symbols if x not in transcript.cue]
        budget = text_format.budget(len(worked))
        # A token has a character or more, so the format's budget runs out before the request's.
        characters = -(-len(transcript.write(worked)) // len(worked))
        turns, output, stores = [question], list[str](), list[int]()
        state = None
        if transcript.interactive:
            state = self._init(bucketed(encode_prompts(text_format, [outline.prompt]))[0])[0]

        def ended(cut_off: str | None) -> Completion:
            tape = symbols_of(text_format, output_tape(np.array(stores, int)))
            stored = tape if text_format.environment.has_tape else None
            return Completion.of(text_format, outline, tuple(output), stored, cut_off)

        unexplained = 0  # The server's count of prompt tokens, less one for each word.
        while True:
            allowance = (budget - len(output)) * characters
            request = self._requests.after(turns, allowance + _LAST_WORD)
            reply, thought = _after_thinking((yield request))
            # Each new word adds a token at least, unless the server has dropped the oldest ones.
            if reply.prompt_tokens is not None:
                before, unexplained = unexplained, reply.prompt_tokens - words_in(request)
                if unexplained < before:
                    return ended(PROMPT_CUT)
            # A line break may have ended it before its answer.
            if (self._chat or thought) and not reply.text.strip():
                request = self._requests.after(turns, allowance + _LAST_WORD, stops=False)
                reply, _ = _after_thinking((yield request))
                if not (reply.text.strip() or reply.whole):
                    return ended(TRUNCATED)
            words = iter(self._words(reply))
            said, replied, forced = list[str](), list[str](), None
            while forced or not replied:
                word = forced or next(words, None)
                if len(output) >= budget or word is None:
                    # One long word can use up the allowance too.
                    spent = len(output) >= budget or len(reply.text) > allowance
                    return ended("out_of_tokens" if spent else TRUNCATED)
                (replied if forced else said).append(word)
                state, forced, faulted = self._answer(state, word, stores)
                if word == END and not faulted:
                    return ended(None)
                output.append(word)
                if faulted:
                    return ended(text_format.environment.name_of(faulted))
            turns.append(Span(Writer.MODEL, tuple(said)))
            turns.append(Span(Writer.ENVIRONMENT, (*transcript.cue, *replied)))

    def _words(self, reply: Response) -> Symbols:
        """Splits a turn into words. One that hands nothing to the environment ends the output."""
        # In a running text with an environment, a line break at once is the model's end token.
        text = (
            reply.text if self._transcript.interactive and not self._chat else reply.text.lstrip()
        )
        text, *rest = self._stop.split(text, maxsplit=1)  # The server may not apply the stops.
        words = self._transcript.read(text)
        return (*words, END) if reply.whole or rest else words[:-1]  # The last may be a part.

    def _answer(self, state: Any, word: str, stores: list[int]) -> tuple[Any, str | None, int]:
        """Returns the next state, the word that it forces, and any rule that `word` broke."""
        if not self._transcript.interactive:
            return state, None, 0
        state, reply = self._step(state, np.int32(self._format.ids.get(word, STRAY)))
        forced, _, faulted, stored = jax.device_get(reply)
        if stored is not None:
            stores.append(int(stored))
        return (
            state,
            None if forced == NO_TOKEN else self._format.vocabulary[forced],
            int(faulted or 0),
        )


def _after_thinking(reply: Response) -> tuple[Response, bool]:
    """Returns the reply without its inline reasoning, and whether it had any.

    A chat template may have opened the reasoning itself. If it never closes, nothing is left.
    """
    if "</think>" in reply.text:
        return reply._replace(text=reply.text.rpartition("</think>")[2].lstrip()), True
    thinks = reply.text.lstrip().startswith("<think>")
    return reply._replace(text="") if thinks else reply, thinks
