"""Checks the keys that say where a model comes from: scratch, pretrained weights or an endpoint."""

import urllib.parse

from ml_collections import ConfigDict

from arith_jax.config.schema import SHAPE_KEYS, changed_keys
from arith_jax.errors import InputError

_MOST_SHOTS = 1_000


def check_model_source(config: ConfigDict) -> None:
    pretrained, served = config.pretrained.name, config.endpoint.url
    changed = changed_keys(config)

    def forbid(keys: tuple[str, ...], reason: str) -> None:
        if found := [key for key in changed if key.startswith(keys)]:
            raise InputError(f"Config key {found[0]} {reason}.")

    if pretrained and served:
        raise InputError("Set pretrained.name or endpoint.url, not both.")
    if config.few_shot and not (pretrained or served):
        raise InputError("few_shot needs a model: set endpoint.url, or pretrained.name.")
    if not pretrained:
        forbid(("pretrained.revision", "pretrained.single_tokens"), "needs pretrained.name")
    if pretrained or served:
        forbid(SHAPE_KEYS, "has no effect: this model brings its own shape. Leave it out")
    if served:
        _check_endpoint(config)
        forbid(("model.", "lattice_sample"), "does not go with an endpoint")
    else:
        forbid(("endpoint.",), "needs endpoint.url, for which there is no default")
    if config.few_shot:
        if config.steps or config.data.train_size > _MOST_SHOTS:
            raise InputError(
                "few_shot trains nothing, and prompts with the train split. Set steps to 0, and "
                f"data.train_size to at most {_MOST_SHOTS:,}, as the preset few_shot does."
            )
        forbid(("pretrained.single_tokens", "early_stop."), "needs training, and few_shot has none")
        forbid(("model.window",), "would hide the examples of few_shot")


def require_own_model(config: ConfigDict, purpose: str) -> None:
    if config.pretrained.name or config.endpoint.url:
        raise InputError(
            f"{purpose} works on models with a token for each symbol, not on pretrained or served "
            "ones."
        )


def _check_endpoint(config: ConfigDict) -> None:
    """No message repeats the URL, which might hold a key."""
    try:
        url = urllib.parse.urlsplit(config.endpoint.url)
        whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        whole = False
    if not whole or not config.endpoint.url.isprintable():
        raise InputError("endpoint.url must be a base URL, such as http://127.0.0.1:8000/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(
            "endpoint.url is stored with the run, so it may hold no user, password or query. Put "
            "the key in OPENAI_API_KEY."
        )
    if not config.endpoint.model:
        raise InputError("Name the model that the endpoint serves, with endpoint.model.")
    if not config.few_shot:
        raise InputError("An endpoint's model can only be prompted. Use the preset few_shot.")
