"""The transformer. Start with `transformer.py`, which holds all of its equations."""

from arith_jax.models.decoder import Decoder
from arith_jax.models.encoder_decoder import EncoderDecoder

ARCHITECTURES: dict[str, type[Decoder]] = {"decoder": Decoder, "encoder_decoder": EncoderDecoder}
