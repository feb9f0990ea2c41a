"""The state that a run carries from one step to the next, and the optimizer that updates it."""

import collections
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime import devices, tuning
from arith_jax.training.optimizer import Hyperparameters, make_optimizer
from arith_jax.training.packing import OneVector, Stacks, Unflattened
from arith_jax.types import Params

_PACKINGS: dict[str, type[Unflattened]] = {"adamw": OneVector, "muon": Stacks}


class TrainState(NamedTuple):
    """Holds the weights, the optimizer's state and the latest loss.

    On the devices the state is packed, which may join the weights into bundles (see `packing`).
    In a checkpoint it is unpacked, so the weights form the tree that the model reads.
    """

    params: Any
    optimizer: dict[str, Any]
    """The optimizer's state as plain arrays, under the names that optax gives them."""
    loss: Any
    """The loss on the latest step's batch, computed before that step's update."""


class Optimizer:
    """Applies the config's optax transformation to a `TrainState`.

    It assumes nothing about the fields of the transformation's state, so a user's optimizer works
    too.
    """

    def __init__(self, experiment: Experiment) -> None:
        """Traces one update, and raises `InputError` if the optimizer fails on this model."""
        self._config, self._like = experiment.config, experiment.abstract_params()
        self._initializers: dict[Any, jax.stages.Compiled] = {}
        name = self._config.optimizer.name
        small = sum(x.size for x in jax.tree.leaves(self._like)) <= tuning.MAX_PACKED_WEIGHTS
        packs = small and not experiment.source.pretrained
        self.packing = (_PACKINGS.get(name, Unflattened) if packs else Unflattened)(self._like)
        weights = jax.eval_shape(self.packing.pack, self._like)
        try:
            self._form = jax.eval_shape(lambda x: self._transformation().init(x), weights)
            self._names = _names(self._form)
            self.abstract = jax.eval_shape(self.initial, self._like)
            jax.eval_shape(self._trial, self.abstract)
        except InputError:
            raise
        except Exception as error:  # It may be the user's code, which can raise anything.
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise InputError(f"The optimizer {name} cannot make a step: {cause}") from error

    def first_state(self, experiment: Experiment, params: Params | None = None) -> TrainState:
        """Returns the unpacked state before the first step.

        Its weights are `params`, or are drawn from the config's seed if `params` is None.
        """

        def initialize(seed: jax.Array, params: Params | None) -> TrainState:
            init_key, _ = jax.random.split(jax.random.key(seed))
            return self.initial(params or experiment.initial_params(init_key))

        arguments, kind = (experiment.config.seed, params), (experiment.shape, params is None)
        if kind not in self._initializers:
            self._initializers[kind] = devices.compile_once(initialize, *arguments)
        return self.unpack(jax.device_get(self._initializers[kind](*arguments)))

    def initial(self, params: Params) -> TrainState:
        """Returns the packed state before the first step."""
        weights = self.packing.pack(params)
        return TrainState(
            weights, self._named(self._transformation().init(weights)), jnp.float32(0)
        )

    def update(
        self,
        state: TrainState,
        gradient: Any,
        loss: jax.Array,
        step: jax.Array,
        options: Hyperparameters = None,
    ) -> TrainState:
        """Returns the packed state after one update."""
        updates, held = self._transformation(options).update(
            gradient, self._unnamed(state.optimizer), state.params, step=step, value=loss
        )
        return TrainState(optax.apply_updates(state.params, updates), self._named(held), loss)

    def blank(self) -> TrainState:
        """Returns an unpacked state of zeros, as a template for restoring a checkpoint."""
        return self.unpack(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.abstract))

    def pack(self, state: TrainState) -> TrainState:
        pack = self.packing.pack
        return TrainState(pack(state.params), pack(state.optimizer, self._names), state.loss)

    def unpack(self, state: TrainState) -> TrainState:
        unpack = self.packing.unpack
        return TrainState(unpack(state.params), unpack(state.optimizer), state.loss)

    def _transformation(
        self, options: Hyperparameters = None
    ) -> optax.GradientTransformationExtraArgs:
        config = self._config
        own = config.options.to_dict()
        return make_optimizer(options or config.optimizer, config.steps, self.packing, own)

    def _trial(self, state: TrainState) -> TrainState:
        return jax.lax.fori_loop(0, 1, lambda i, x: self.update(x, x.params, x.loss, i), state)

    def _named(self, held: optax.OptState) -> dict[str, Any]:
        leaves = [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(held)]
        return traverse_util.unflatten_dict(dict(zip(self._names, leaves, strict=True)))

    def _unnamed(self, named: dict[str, Any]) -> optax.OptState:
        flat, (likes, structure) = traverse_util.flatten_dict(named), jax.tree.flatten(self._form)
        return jax.tree.unflatten(
            structure,
            (
                jax.random.wrap_key_data(flat[name]) if _is_key(like) else flat[name]
                for name, like in zip(self._names, likes, strict=True)
            ),
        )


def _is_key(x: Any) -> bool:
    return hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def _names(held: optax.OptState) -> list[tuple[str, ...]]:
    """Returns the name under which a checkpoint stores each leaf of an optax state.

    A name is the leaf's path, starting at the first named field. The tuple indices before that
    field are left out, since optax may change its nesting. If two parts of a chain have a field of
    the same name, the second gets a suffix, as in `count_1`.
    """
    uses: collections.Counter[str] = collections.Counter()

    @functools.cache
    def label(owner: tuple[Any, ...], field: str) -> str:
        uses[field] += 1
        return field if uses[field] == 1 else f"{field}_{uses[field] - 1}"

    uses["loss"] = 1  # A checkpoint keeps the loss beside these.
    names = []
    for path, _ in jax.tree.leaves_with_path(held):
        words = [jax.tree_util.keystr((key,), simple=True) for key in path]
        first = next((n for n, word in enumerate(words) if not word.isdecimal()), len(words) - 1)
        names.append((label(path[: first + 1], words[first]), *words[first + 1 :]))
    return names
