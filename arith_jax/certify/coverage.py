"""Names the models that neither kind of proof covers."""

from arith_jax.experiment import Experiment
from arith_jax.models.attention import Attention

_BY_CONTENT = "cope", "forgetting", "stick_breaking", "path"


def refusal_of_model(experiment: Experiment) -> str | None:
    """Returns why this model cannot be certified in any text, or None if it may be."""
    config = experiment.config
    model = config.model
    pieces = config.task, config.format.name, model.position, model.block
    if not experiment.source.has_weights or experiment.source.pretrained or config.few_shot:
        return "only models that were trained from scratch or imported are covered"
    if own := [name for name in pieces if ":" in name]:
        return f"nothing is known of what the code of {own[0]} does"
    if model.canon:
        return "its Canon layers mix tokens outside attention, which no proof models"
    if set(experiment.mixers) != {Attention}:
        return f"the state of its mixer, {model.mixer}, depends on the whole text"
    if model.position in _BY_CONTENT:
        return f"with the scheme {model.position}, one key's weight depends on the other tokens"
    if model.architecture != "decoder":
        return "in an encoder-decoder, each key depends on the whole prompt"
    if model.dtype != "float32":
        return f"the allowance for rounding is for float32, and its model.dtype is {model.dtype}"
    return None
