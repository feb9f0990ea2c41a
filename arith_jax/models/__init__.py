"""The transformer: one attention, one block, and the architectures built from them."""

from arith_jax.models.decoder import Decoder
from arith_jax.models.encoder_decoder import EncoderDecoder

ARCHITECTURES: dict[str, type[Decoder]] = {"decoder": Decoder, "encoder_decoder": EncoderDecoder}
