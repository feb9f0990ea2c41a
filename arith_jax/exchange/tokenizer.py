"""A tokenizer for transformers that reads a prompt as `show` prints it, and adds no token."""

import json
import re
from typing import TYPE_CHECKING

import numpy as np

from arith_jax.experiment import Experiment
from arith_jax.formats.base import END, Format
from arith_jax.formats.transcript import Transcript

if TYPE_CHECKING:
    from tokenizers import Tokenizer


def tokenizer_files(experiment: Experiment) -> tuple[dict[str, str], int | None]:
    """Returns the tokenizer's files by name, and the id of the token that ends an output."""
    text_format = experiment.format
    if experiment.checkpoint:
        tokenizer, end = _pretrained(experiment), None
        if experiment.codec.ends:
            problem = experiment.task.draw(
                np.random.RandomState(0), [1] * experiment.task.operand_count, 0.1
            )
            end = int(experiment.codec.encode([problem]).targets_NxT[0, -1])
    else:
        tokenizer, end = _by_symbols(text_format), text_format.ids.get(END)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "padding_side": "left",
        "clean_up_tokenization_spaces": False,
        **({} if end is None else {"eos_token": tokenizer.id_to_token(end)}),
        # Without an end token all prompts have one length, so this added token is never read.
        "pad_token": "<pad>" if end is None else tokenizer.id_to_token(end),
    }
    texts = tokenizer.to_str(pretty=True), json.dumps(settings, indent=2)
    return dict(zip(("tokenizer.json", "tokenizer_config.json"), texts, strict=True)), end


def _by_symbols(text_format: Format) -> "Tokenizer":
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

    ids = {text_format.written(symbol): index for symbol, index in text_format.ids.items()}
    longest_first = Regex("|".join(map(re.escape, sorted(ids, key=len, reverse=True))))
    blank = Regex(r"\A\s+\z")  # A symbol may have spaces within it.
    tokenizer = Tokenizer(models.WordLevel(ids))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(longest_first, "isolated"), pre_tokenizers.Split(blank, "removed")]
    )
    if " " not in text_format.join(text_format.task.symbols[:2]):
        tokenizer.decoder = decoders.Fuse()
    return tokenizer


def _pretrained(experiment: Experiment) -> "Tokenizer":
    """Returns a pretrained model's tokenizer, with the tokens that fine-tuning added."""
    from tokenizers import AddedToken, Tokenizer

    assert experiment.checkpoint is not None
    tokenizer = Tokenizer.from_str(experiment.checkpoint.tokenizer.to_str())
    if added := experiment.codec.added:
        unused = range(tokenizer.get_vocab_size(), experiment.checkpoint.family.shape.vocabulary)
        tokenizer.add_tokens([f"<{index}>" for index in unused])
        # With its space, a word is a new token even if the tokenizer has it without.
        spaced = experiment.codec.running_text
        words = (Transcript(experiment.format).write([x]) if spaced else x for x in added)
        tokenizer.add_tokens([AddedToken(word, normalized=False) for word in words])
    return tokenizer
