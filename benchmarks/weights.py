"""Copies a run's weights into the PyTorch peer."""

import collections

import numpy as np
import torch
from flax import traverse_util

from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.pretrained.gpt2 import gpt2_name
from benchmarks.torch_peer import Peer


def peer_of(loaded: LoadedModel) -> Peer:
    shape, weights = loaded.experiment.shape, traverse_util.flatten_dict(loaded.params, sep="/")
    parts = collections.defaultdict(list)
    for name in sorted(weights, key=lambda name: "query" not in name):  # Then key, then value.
        parts[gpt2_name(name)].append(weights[name].T if "table" in name else weights[name])
    state = {name: torch.from_numpy(np.concatenate(x)) for name, x in parts.items()}
    context = len(state.setdefault("transformer.wpe.weight", torch.zeros(0, shape.width)))
    peer = Peer(shape.layers, shape.heads, shape.width, context, 0, shape.vocabulary, shape.window)
    peer.load_state_dict(state)
    return peer.eval()
