"""Where a model comes from: trained from scratch, pretrained weights, or an endpoint."""

import abc
import dataclasses
import json
import urllib.parse
from typing import Any, ClassVar

from ml_collections import ConfigDict

from arith_jax.config.keys import SHAPE_KEYS
from arith_jax.config.schema import changed_keys
from arith_jax.errors import InputError, look_up

_MAX_SHOTS = 1_000


@dataclasses.dataclass(frozen=True)
class ModelSource(abc.ABC):
    """Describes where a model comes from, and refuses the keys that have no meaning for it."""

    config: ConfigDict

    has_weights: ClassVar[bool] = True
    """Whether the model runs in this process. If not, it can only be sent requests."""
    reads_symbols: ClassVar[bool] = False
    """Whether each of the format's symbols is one token. If not, the model reads running text."""
    pretrained: ClassVar[bool] = False
    """Whether its weights come from a checkpoint. These are far larger than a processor's cache."""

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @abc.abstractmethod
    def check(self) -> None:
        """Raises `InputError` for keys that do not go with this source."""

    def require_symbols(self, purpose: str) -> None:
        if not self.reads_symbols:
            raise InputError(
                f"{purpose} works on models with a token for each symbol, not on pretrained or "
                "served ones."
            )

    def require_weights(self, purpose: str) -> None:
        if not self.has_weights:
            raise InputError(
                f"{purpose} takes too many requests for an endpoint. Use `eval lengths` or `eval "
                "file`."
            )

    def _forbid(self, keys: tuple[str, ...], reason: str) -> None:
        if found := [key for key in changed_keys(self.config) if key.startswith(keys)]:
            raise InputError(f"Config key {found[0]} {reason}.")

    def _forbid_pretrained_keys(self) -> None:
        self._forbid(("pretrained.revision", "pretrained.single_tokens"), "needs pretrained.name")

    def _forbid_endpoint_keys(self) -> None:
        self._forbid(("endpoint.",), "needs endpoint.url, for which there is no default")

    def _forbid_shape_keys(self) -> None:
        self._forbid(SHAPE_KEYS, "has no effect: this model brings its own shape. Leave it out")

    def _check_few_shot(self) -> None:
        if self.config.steps or self.config.data.train_size > _MAX_SHOTS:
            raise InputError(
                "few_shot trains nothing, and puts the train split in the prompt. Set steps to 0, "
                f"and data.train_size to at most {_MAX_SHOTS:,}, as the preset few_shot does."
            )
        trained = "pretrained.single_tokens", "early_stop.", "optimizer.name", "loss"
        self._forbid(trained, "needs training, and few_shot has none")
        self._forbid(("model.window",), "would hide the examples of few_shot")


class FromScratch(ModelSource):
    """A model whose shape the config sets, with a token for each symbol."""

    reads_symbols = True

    @property
    def name(self) -> str:
        return self.config.model.architecture

    def check(self) -> None:
        if self.config.few_shot:
            raise InputError("few_shot needs a model: set endpoint.url, or pretrained.name.")
        self._forbid_pretrained_keys()
        self._forbid_endpoint_keys()


class Pretrained(ModelSource):
    """T5, GPT-2 or DeBERTa, from a folder or the Hugging Face Hub."""

    pretrained = True

    @property
    def name(self) -> str:
        return self.config.pretrained.name

    def check(self) -> None:
        self._forbid_shape_keys()
        self._forbid_endpoint_keys()
        if self.config.few_shot:
            self._check_few_shot()


class Endpoint(ModelSource):
    """A model behind an OpenAI-compatible URL."""

    has_weights = False

    @property
    def name(self) -> str:
        return self.config.endpoint.model

    def check(self) -> None:
        if self.config.pretrained.name:
            raise InputError("Set pretrained.name or endpoint.url, not both.")
        self._forbid_pretrained_keys()
        self._forbid_shape_keys()
        _check_url(self.config.endpoint.url)
        request_changes(self.config.endpoint)
        if not self.name:
            raise InputError("Name the model that the endpoint serves, with endpoint.model.")
        if not self.config.few_shot:
            raise InputError("An endpoint's model can only be prompted. Use the preset few_shot.")
        self._forbid(("model.", "lattice_sample"), "does not go with an endpoint")
        self._check_few_shot()


def source_of(config: ConfigDict) -> ModelSource:
    kind = (
        Endpoint if config.endpoint.url else Pretrained if config.pretrained.name else FromScratch
    )
    return kind(config)


def request_changes(options: ConfigDict) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the server's name for each parameter, empty to drop it, and what more to send."""
    names = {name: name for name in ("temperature", "stop", "max_tokens")}
    changes = [(x.strip(), "") for x in options.drop.split(",") if x]
    for pair in filter(None, options.rename.split(",")):
        ours, _, theirs = map(str.strip, pair.partition("="))
        if not theirs:
            raise InputError(
                "endpoint.rename takes pairs such as max_tokens=max_completion_tokens."
            )
        changes.append((ours, theirs))
    for ours, theirs in changes:
        names[look_up("request parameter", ours, {x: x for x in names})] = theirs
    try:
        extra = json.loads(options.extra_body or "{}")
    except ValueError:
        extra = None
    if not isinstance(extra, dict) or {"model", "messages", "prompt", "stream"} & set(extra):
        raise InputError(
            'endpoint.extra_body takes a JSON object such as {"repetition_penalty": 1}, without '
            "model, messages, prompt or stream."
        )
    return names, extra


def _check_url(text: str) -> None:
    """Raises `InputError` for a bad URL. No message repeats the URL, which might hold a key."""
    try:
        url = urllib.parse.urlsplit(text)
        whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        whole = False
    if not whole or not text.isprintable():
        raise InputError("endpoint.url must be a base URL, such as http://127.0.0.1:8000/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(
            "endpoint.url is stored with the run, so it may hold no user, password or query. Put "
            "the key in OPENAI_API_KEY."
        )
