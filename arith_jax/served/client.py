"""Sends requests through the official client, and keeps every reply."""

import hashlib
import json
import os
import re
import threading
from typing import Any, NamedTuple

from arith_jax.errors import InputError, printable, require_extra
from arith_jax.inference.completion import FAILED, NO_ANSWER, PROMPT_CUT, TRUNCATED
from arith_jax.runtime.progress import say
from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory

KEY, URL = "OPENAI_API_KEY", "OPENAI_BASE_URL"
_NO_PENALTY = {"repetition_penalty": 1}
"""Otherwise vLLM applies the model's own default, which confounds the tests on repeated digits."""
_OLLAMA = "fp_ollama"
_OLLAMAS_CONFOUNDS = (
    "Ollama may apply a repetition penalty that no request can lift.",
    "Ollama wraps a completions prompt in the model's chat template.",
)
_WHOLE = "stop", "eos", "eos_token", "stop_sequence"
_CUT = "length", "content_filter"
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unrecogni[sz]ed|unknown|not permitted|unexpected", re.I
)
_REASONING = "reasoning", "reasoning_content"
_HARMLESS_HEADER = re.compile(r"accept|content-type|user-agent|x-stainless-.*", re.I)
_NAMED = "model", "messages", "prompt"
_MAX_FAILURES_IN_A_ROW = 20
_REMEDIES = {
    401: f"Put a valid key in {KEY}.",
    402: "Add credit to the account.",
    403: f"Put a key in {KEY} that may use this model.",
    404: "Check endpoint.url, which mostly ends in /v1, endpoint.model and endpoint.api.",
}

Request = dict[str, Any]


class Response(NamedTuple):
    """An endpoint's text, and whether it ended before the limit on tokens."""

    text: str
    whole: bool
    prompt_tokens: int | None = None
    """How many tokens of the prompt the server says that it read."""

    @classmethod
    def of(cls, text: str, finish_reason: str, usage: dict[str, Any] | None) -> "Response":
        read = (usage or {}).get("prompt_tokens")
        return cls(text, finish_reason in _WHOLE, read if isinstance(read, int) and read else None)


class RequestError(Exception):
    """One request gave nothing to score, and is not stored. Others may still work."""

    def __init__(self, message: str, kind: str = FAILED) -> None:
        super().__init__(message)
        self.kind = kind


class Replies:
    """A file for each request that was answered."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def find(self, request: Request) -> Response | None:
        try:
            stored = files.read_json(self._path(request))
            return Response.of(stored["text"], stored["finish_reason"], stored.get("usage"))
        except files.NewerFormatError:
            raise
        except (FileNotFoundError, InputError, KeyError):
            return None

    def keep(
        self, request: Request, text: str, finish_reason: str, usage: Any, added: Request
    ) -> Response:
        """Stores a reply. `added` holds the parameters that were sent beside the request's."""
        content = {"request": request, "text": text, "finish_reason": finish_reason, "usage": usage}
        files.write_json(self._path(request), content | ({"added": added} if added else {}))
        return Response.of(text, finish_reason, usage)

    def forget(self, request: Request) -> None:
        self._path(request).unlink(missing_ok=True)

    def _path(self, request: Request) -> Path:
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        return self._directory / f"{digest[:32]}.json"


class Client:
    """Threads may share it. The library retries after 429, 5xx and a lost connection."""

    def __init__(self, run: RunDirectory, url_is_named: bool) -> None:
        """Sends the key only if the present command or its environment names the run's URL."""
        require_extra("endpoint", "An endpoint", "openai")
        import openai

        self.concurrency = _setting("ARITH_JAX_CONCURRENCY", 8, 1, 256)
        self._run, self._url, self._replies = run, run.config.endpoint.url, Replies(run.replies)
        self._trusted = url_is_named or os.environ.get(URL, "").rstrip("/") == self._url.rstrip("/")
        self._key = os.environ.get(KEY, "").strip() if self._trusted else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY} holds a character that no key has.")
        self._client = openai.OpenAI(
            base_url=self._url,
            api_key=self._key or "none",  # The library wants one, and a local server does not.
            max_retries=_setting("ARITH_JAX_RETRIES", 5, 0, 100),
            timeout=_setting("ARITH_JAX_TIMEOUT", 300, 1, 86_400),
        )
        # The library takes further headers from the environment, which may be secrets too.
        secret = (x for x in self._client.default_headers if not _HARMLESS_HEADER.fullmatch(x))
        self._headers: dict[str, Any] = {} if self._trusted else dict.fromkeys(secret, openai.omit)
        self._headers |= {} if self._trusted else {"Authorization": "Bearer none"}
        self._added = _NO_PENALTY if run.lifts_penalties else {}
        self._failures, self._counting = 0, threading.Lock()

    def send(self, request: Request) -> Response:
        """Raises `InputError` if no request can succeed, and otherwise `RequestError`."""
        import openai

        added = {key: x for key, x in self._added.items() if key not in request}
        try:
            text, finish_reason, usage = self._post(request | added)
        except openai.APIStatusError as error:
            status = error.status_code
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error
            cause = f"HTTP {status}: {self._clean(said)}"
            if status in (401, 403) and not self._trusted:
                raise InputError(
                    f"{self._url} answers {cause} {KEY} was not sent, since only the stored run "
                    f"names that URL. If you trust it, set {URL} to it."
                ) from None
            if status in _REMEDIES:
                raise InputError(f"{self._url} answers {cause} {_REMEDIES[status]}") from None
            if error.code == "insufficient_quota":
                raise InputError(f"{self._url} answers {cause} {_REMEDIES[402]}") from None
            complaint = f"{error.code} {error.body}" if status in (400, 422) else ""
            key = _unsupported(request, complaint)
            if added and (
                any(x in complaint for x in added) or (_UNSUPPORTED.search(complaint) and not key)
            ):
                self._added = {}  # A server that has no such parameter applies no such penalty.
                return self.send(request)
            if key:
                raise InputError(
                    f"{self._url} answers {cause} In a new work directory, set "
                    f"endpoint.drop={key}, or endpoint.rename={key}=ITS_NAME_THERE."
                ) from None
            if status == 429 or status >= 500:
                raise self._failed(cause) from None
            raise RequestError(
                f"{cause} If the prompt is past the model's context, use shorter problems or fewer "
                "examples (data.train_size)."
            ) from None
        except openai.APITimeoutError:
            raise self._failed("No reply in time. Raise ARITH_JAX_TIMEOUT.") from None
        except openai.APIConnectionError as error:
            raise InputError(
                f"Cannot reach {self._url}: {self._clean(error.__cause__ or error)} Start the "
                "server, or check the network. The replies so far are stored."
            ) from None
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            raise self._failed("The reply is no whole completion. Check endpoint.url.") from None
        self._failures = 0
        if text is None:
            kind = TRUNCATED if finish_reason == "length" else NO_ANSWER
            raise RequestError(f"The model refused, or gave no content ({finish_reason}).", kind)
        _require_whole_prompt(request, usage)
        return self._replies.keep(request, self._without_key(text), finish_reason, usage, added)

    def _post(self, request: Request) -> tuple[str | None, str, dict[str, Any] | None]:
        """Sends a request. Returns any text, why it ended, and what the server says it counted."""
        named: Any = {key: x for key, x in request.items() if key in _NAMED}
        api: Any = (
            self._client.chat.completions if "messages" in named else self._client.completions
        )
        others = {key: x for key, x in request.items() if key not in named}
        reply = api.create(**named, extra_body=others, extra_headers=self._headers)
        if getattr(reply, "system_fingerprint", None) == _OLLAMA:
            self._note_server("ollama", _OLLAMAS_CONFOUNDS[: 1 + ("prompt" in named)])
        choice = reply.choices[0]
        text = choice.message.content if "messages" in named else choice.text
        if not isinstance(text, str | None) or choice.finish_reason not in _WHOLE + _CUT:
            raise ValueError
        message = getattr(choice, "message", None)
        if not text and choice.finish_reason in _WHOLE:
            text = ""  # A model that ends without a word has answered, and wrongly.
        only_reasoned = not text and any(getattr(message, x, None) for x in _REASONING)
        cut_short = only_reasoned and choice.finish_reason in _CUT
        if getattr(message, "refusal", None) or cut_short or choice.finish_reason == _CUT[1]:
            text = None
        return text, choice.finish_reason, reply.usage and reply.usage.to_dict(warnings=False)

    def _note_server(self, name: str, confounds: tuple[str, ...]) -> None:
        """Records in the run what its server does unasked. Every later result then says so."""
        with self._counting:
            if not self._run.server.exists():
                files.write_json(self._run.server, {"server": name, "confounds": confounds})
                say(f"warning: This is not the plain experiment. {' '.join(confounds)}")

    def _failed(self, cause: str) -> Exception:
        with self._counting:
            self._failures += 1
            if self._failures < _MAX_FAILURES_IN_A_ROW:
                return RequestError(cause)
        return InputError(
            f"{_MAX_FAILURES_IN_A_ROW} requests in a row to {self._url} failed. The last: {cause} "
            "The replies so far are stored: run the command again, perhaps with a lower "
            "ARITH_JAX_CONCURRENCY."
        )

    def _clean(self, said: object) -> str:
        """Returns a server's own words as one short sentence, without control characters."""
        return printable(" ".join(self._without_key(str(said)).split()))[:300].rstrip(".") + "."

    def _without_key(self, text: str) -> str:
        """Removes the API key from a text.

        Some servers repeat it. A stand-in such as "1" is no secret, and may be in an answer.
        """
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _unsupported(request: Request, said: str) -> str | None:
    """Returns the parameter that a server says it does not take."""
    named = (
        key for key in request if key not in _NAMED and re.search(rf"\b{re.escape(key)}\b", said)
    )
    return next(named, None) if _UNSUPPORTED.search(said) else None


def words_in(request: Request) -> int:
    """Counts the words of a request's prompt, each of which takes a token at least."""
    texts = [x["content"] for x in request.get("messages", [])] or [request["prompt"]]
    return sum(len(x.split()) for x in texts)


def _require_whole_prompt(request: Request, usage: dict[str, Any] | None) -> None:
    """Raises an error if the server cut the prompt.

    Ollama cuts a long prompt and says nothing. `Dialogues` also checks how the count grows.
    """
    words, read = words_in(request), (usage or {}).get("prompt_tokens")
    if isinstance(read, int) and 0 < read < words:
        cause = (
            f"The server read {read:,} tokens of a prompt of {words:,} words. Raise its context."
        )
        raise RequestError(cause, PROMPT_CUT)


def _setting(name: str, default: int, least: int, most: int) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}.")
    return int(text)
