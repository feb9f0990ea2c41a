"""The model. Start with `transformer.py`, and go on to `attention.py` or `mixer.py`."""

from arith_jax.models.attention import Attention
from arith_jax.models.decoder import Decoder
from arith_jax.models.deltanet import DeltaNet
from arith_jax.models.encoder_decoder import EncoderDecoder
from arith_jax.models.lstm import Lstm
from arith_jax.models.mixer import SequenceMixer

ARCHITECTURES: dict[str, type[Decoder]] = {"decoder": Decoder, "encoder_decoder": EncoderDecoder}
MIXERS: dict[str, type[SequenceMixer]] = {
    "attention": Attention,
    "lstm": Lstm,
    "deltanet": DeltaNet,
}
