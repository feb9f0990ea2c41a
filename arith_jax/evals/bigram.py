"""Fits the bigram table to a run's training traces."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from arith_jax.data.encoding import Codec, encode
from arith_jax.experiment import Experiment
from arith_jax.inference.predict import Predictor
from arith_jax.models.bigram import Bigram
from arith_jax.tasks.base import Problem
from arith_jax.types import Params


class Baseline(NamedTuple):
    predictor: Predictor
    params: Params
    table: dict[str, str]
    """The token that it writes after each one that it has seen the model's turn follow."""


def fit_bigram(experiment: Experiment, problems: Iterable[Problem]) -> Baseline:
    shape = dataclasses.replace(experiment.shape, vocabulary=len(experiment.format.vocabulary))
    experiment = dataclasses.replace(experiment, shape=shape, codec=Codec(experiment.format))
    vocabulary = experiment.format.vocabulary
    prompts, targets, mask = encode(experiment.format, list(problems))
    previous = np.hstack([prompts[:, -1:], targets[:, :-1]])
    counts = np.zeros((len(vocabulary),) * 2, np.float32)
    np.add.at(counts, (targets[mask], previous[mask]), 1)
    seen = np.flatnonzero(counts.any(axis=0))
    table = {vocabulary[last]: vocabulary[counts[:, last].argmax()] for last in seen}
    predictor = Predictor(experiment, Bigram.beside(experiment.model()))
    return Baseline(predictor, {"counts": counts}, table)
