"""What is sent: the worked examples, the question, and the turns so far."""

from collections.abc import Sequence

from arith_jax.config.model_source import request_changes
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END, Span, Writer, without_end
from arith_jax.formats.transcript import Transcript
from arith_jax.served.client import Request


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
