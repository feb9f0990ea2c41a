"""Checks, on random weights, that a model generates as it trains."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import traverse_util

from arith_jax.config.lookup import import_named
from arith_jax.data.encoding import Examples, encode, examples_of, ids_of
from arith_jax.experiment import Experiment
from arith_jax.formats.base import Format, Writer
from arith_jax.inference.inspection import forced_logits
from arith_jax.models.attention import attend
from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.mixer import Mixer
from arith_jax.models.transformer import Block
from arith_jax.positions.layout import Role
from arith_jax.positions.none import NoPositions
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN, Params

_EXAMPLES, _LONGEST, _MAX_CUTS = 4, 30, 32
_TOLERANCE = 1e-4
_PADDING = 3
_NORMS = "attention_norm", "cross_norm", "mlp_norm"
_SUBMODULES = "attention", "cross", "mlp_up", "mlp_gate", "mlp_down", *_NORMS
_LONG_PROMPT = 100
_MEETING = (
    "Tokens may meet only in a mixer, which skips padding and remembers earlier tokens during "
    "generation. For a causal convolution, write `self.shift = Convolution(self.shape)` in the "
    "block's `setup`, and call `self.shift(x, context)`. For a recurrence, subclass `Mixer`."
)


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def check_model(experiment: Experiment, effects: bool) -> list[str]:
    """Returns the checks that held, and raises `AssertionError` at the first that does not.

    With `effects`, each piece and weight must also move the logits, which an ablation need not.
    """
    task, rng = experiment.task, np.random.RandomState(0)
    longest = min(experiment.config.data.digits, experiment.format.layout.max_length, _LONGEST)
    lengths = [
        [longest] * task.operand_count,
        *rng.randint(1, longest + 1, (_EXAMPLES - 1, task.operand_count)).tolist(),
    ]
    problems = [task.draw(rng, x, 0.1) for x in lengths]
    _check_overrides(experiment.block)
    _check_roles(experiment, problems)
    model = experiment.config.model
    if not effects and ":" not in model.block + model.position + model.mixer:
        return []  # Our own pieces have passed the rest.
    with jax.default_matmul_precision("highest"):
        trial = _Trial(experiment, problems)
        return (
            trial.check_all_steps()
            + trial.check_causality()
            + (trial.check_effects() if effects else [])
        )


def _check_overrides(block: type[Block]) -> None:
    for name in _SUBMODULES:
        require(
            not hasattr(block, name),
            f"The block overrides `{name}`, which would be ignored, since that is a submodule. "
            f"Override `mlp` or `__call__`. {_MEETING}",
        )


def _check_roles(experiment: Experiment, problems: list[Problem]) -> None:
    """Refuses a token of several digits without a role, since a counting scheme gives it id 0."""
    name, text_format = experiment.config.format.name, experiment.format
    own = ":" in name and import_named("format", name).role is Format.role
    if not (own and experiment.scheme.counts_items):
        return
    written = (
        x for problem in problems for span in text_format.render(problem) for x in span.symbols
    )
    for symbol in written:
        require(
            text_format.role(symbol) != Role.OTHER
            or not set(symbol) <= set(experiment.task.symbols),
            f"The scheme {experiment.config.model.position} would give no position to tokens "
            f"such as {symbol!r}. Define `role(symbol)` in the format, as `Role.ITEM` for them.",
        )


class _Trial:
    """Holds a few problems, and the logits of a full pass over them with the plain `attend`."""

    def __init__(self, experiment: Experiment, problems: list[Problem]) -> None:
        shape = dataclasses.replace(experiment.shape, dtype="float32")
        self.experiment = dataclasses.replace(experiment, shape=shape)
        self.prompts, self.targets, _ = (x.T for x in _texts(experiment.format, problems))
        layout = dataclasses.replace(experiment.format.layout, tags=False)
        self.model = self.experiment.model().clone(kernel=attend, layout=layout)
        self.params = _random_params(experiment)
        text = self.prompts, self.targets
        self._full = devices.compile_once(
            functools.partial(forced_logits, self.model), self.params, *text
        )
        self.logits = self.full(*text)
        if not np.isfinite(self.logits).all():  # A piece may need weights like its first ones.
            first = devices.run_once(lambda: self.experiment.initial_params(jax.random.key(0)))
            self.params = jax.tree.map(
                lambda x, y: x + abs(y) / 10, jax.device_get(first), self.params
            )
            self.logits = self.full(*text)
        require(np.isfinite(self.logits).all(), "The logits are not finite.")

    def full(self, prompts_PxB: np.ndarray, targets_TxB: np.ndarray) -> np.ndarray:
        return np.asarray(self._full(self.params, prompts_PxB, targets_TxB))

    def same(self, other_VxTxB: Any, where_TxB: Any = True) -> bool:
        chosen_TxB = (self.targets != NO_TOKEN) & where_TxB
        ours, theirs = (np.asarray(x)[:, chosen_TxB] for x in (self.logits, other_VxTxB))
        return np.allclose(theirs, ours, 0, _TOLERANCE * max(1, abs(self.logits).max()))

    def pass_of(self, model: Decoder, prompts_PxB: np.ndarray) -> jax.Array:
        program = functools.partial(forced_logits, model)
        return devices.run_once(program, self.params, prompts_PxB, self.targets)

    def changed(self, tokens: np.ndarray, where: Any) -> np.ndarray:
        other = (tokens + 1) % self.model.shape.vocabulary
        return np.where((tokens != NO_TOKEN) & where, other, tokens)

    def check_causality(self) -> list[str]:
        prompts, targets = self.prompts, self.targets
        steps_Tx1 = np.arange(len(targets))[:, None]
        for first in range(0, len(targets) - 1, len(targets) // _MAX_CUTS + 1):
            found = self.full(prompts, self.changed(targets, steps_Tx1 >= first))
            require(
                self.same(found, steps_Tx1 <= first),
                f"Changing the output's token {first + 1} changed the logits from which it, or an "
                f"earlier token, is predicted. So a token sees a later one. {_MEETING}",
            )

        # The first example changes, and all move to other places in the batch.
        first_B = np.arange(_EXAMPLES) == 0
        found = self.full(*(self.changed(x, first_B)[:, ::-1] for x in (prompts, targets)))
        require(
            self.same(found[..., ::-1], ~first_B),
            "It mixes a batch's examples, or tells their places apart.",
        )

        padded = np.pad(prompts, ((_PADDING, 0), (0, 0)), constant_values=NO_TOKEN)
        require(
            self.same(self.pass_of(self.model, padded)),
            f"Padding the prompt changes the logits, so something reads the padding as if it were "
            f"text, or counts its tokens. {_MEETING}",
        )

        stepwise = functools.partial(_cached_logits, self.model.clone(kernel=Lanes()))
        cached = devices.run_once(stepwise, self.params, prompts, targets)
        require(
            self.same(cached),
            "Decoding with the cache differs from the full pass. Decoding hands a block one "
            "token at a time, so code that shifts or sums along the tokens finds no earlier one. "
            + _MEETING,
        )
        return [
            "no look-ahead",
            "a prompt moves the logits of its own example alone",
            "padding changes nothing",
            "cached decoding equals the full pass",
        ]

    def check_all_steps(self) -> list[str]:
        """Holds each mixer's `all_steps` equal to a scan of its `step`, on a long, padded text."""
        mixers = (call.mixer for call in self.model.census)
        names = {type(x).__name__ for x in mixers if isinstance(x, Mixer) and x.has_all_steps}
        if not names:
            return []
        padded = np.pad(self.prompts, ((_PADDING, 0), (0, 0)), constant_values=NO_TOKEN)
        text = np.tile(padded, (-(-_LONG_PROMPT // len(padded)), 1)), self.targets

        def scanning(method: Any, arguments: Any, named: Any, call: Any) -> Any:
            replaced = call.method_name == "at_once" and isinstance(call.module, Mixer)
            return (call.module.one_by_one if replaced else method)(*arguments, **named)

        def results() -> list[Any]:
            program = jax.grad(functools.partial(_in_two_parts, self.model), has_aux=True)
            gradients, logits = jax.device_get(devices.run_once(program, self.params, *text))
            return [logits, np.concatenate([x.ravel() for x in jax.tree.leaves(gradients)])]

        found = results()
        with nn.intercept_methods(scanning):
            wanted = results()
        for what, ours, theirs in zip(("values", "gradients"), found, wanted, strict=True):
            require(
                np.allclose(ours, theirs, 0, 10 * _TOLERANCE * abs(theirs).max()),
                f"The `all_steps` of {' or '.join(sorted(names))} gives other {what} than its "
                "`step`. It must start from the state that it is given, return the state after the "
                "last token, and leave the state as it is at padding.",
            )
        return ["all_steps equals step, in values and gradients"]

    def check_effects(self) -> list[str]:
        passed, experiment = [], self.experiment
        weights_and_text = self.model, self.params, self.prompts, self.targets
        if "positions" in self.params:
            _check_gradients("scheme", "positions", *weights_and_text)
            passed.append("the scheme's parameters get gradients")
        recurs = not all(call.attends for call in self.model.census)
        if experiment.block is not Block or recurs:
            piece = "mixer" if experiment.block is Block else "block"
            before_last_Px1 = np.arange(len(self.prompts))[:, None] == len(self.prompts) - 2
            moved = self.full(self.changed(self.prompts, before_last_Px1), self.targets)
            verb = "carry its state" if recurs else "attend"
            require(not self.same(moved), f"The {piece} does not {verb}: the prompt has no effect.")
            for layer in range(len(experiment.mixers)):
                _check_gradients(piece, f"block_{layer}", *weights_and_text)
            passed.append(f"the {piece}'s parameters get gradients")
        if experiment.scheme is not NoPositions:
            plain = self.pass_of(self.model.clone(scheme=NoPositions), self.prompts)
            require(
                not self.same(plain), "The scheme has no effect: its logits are those of `none`."
            )
            passed.append("the logits differ from those of `none`")
        return passed


def _texts(text_format: Format, problems: list[Problem]) -> Examples:
    """Returns texts whose targets the model reads. Under tagging, those are the input's halves."""
    if not text_format.layout.tags:
        return encode(text_format, problems)

    def halves(problem: Problem) -> list[tuple[Writer, list[int]]]:
        ids, half = ids_of(problem.operands[0], text_format.ids), problem.length // 2 + 1
        return [(Writer.PROMPT, ids[:half]), (Writer.MODEL, ids[half:] + ids[:1])]

    return examples_of(problems, halves)


def _random_params(experiment: Experiment) -> Params:
    """Draws weights large enough to move the logits, and small enough to keep rounding low."""
    rng = np.random.default_rng(0)

    def draw(path: tuple[Any, ...], leaf: jax.Array) -> np.ndarray:
        if leaf.ndim == 0:  # A lone number is a scale or a threshold, which may be idle near 0.
            return np.array(rng.uniform(0.9, 1.1), np.float32)
        deviation = leaf.shape[-1] ** -0.5 if path[-1] == "kernel" else 0.5
        return rng.normal(path[-1] == "scale", deviation, leaf.shape).astype(np.float32)

    return dict(traverse_util.path_aware_map(draw, experiment.abstract_params()))


def _cached_logits(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> jax.Array:
    length, variables = len(prompts_PxB), {"params": params}
    tokens, ids, _ = model.inputs(prompts_PxB, targets_TxB)

    def step(cache: Any, new: tuple[jax.Array, jax.Array]) -> tuple[Cache, jax.Array]:
        logits, cache = model.apply(variables, cache, new[0][None], new[1][None], method="extend")
        return cache, logits[:, 0]

    cache = model.apply(variables, prompts_PxB, ids[:length], len(targets_TxB), method="start")
    return jax.lax.scan(step, cache, (tokens[length - 1 :], ids[length - 1 :]))[1].swapaxes(0, 1)


def _in_two_parts(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns a loss and the logits of a text whose second part is read from the first's state."""
    (tokens, ids, _), variables = model.inputs(prompts_PxB, targets_TxB), {"params": params}
    cut = len(prompts_PxB) // 2 if model.causal_prompt else len(prompts_PxB)
    cache = model.apply(variables, tokens[:cut], ids[:cut], len(tokens) - cut + 1, method="start")
    rest = tokens[cut - 1 :], ids[cut - 1 :]
    logits = model.apply(variables, cache, *rest, len(rest[0]), method="extend")[0]
    logits = jnp.where(rest[0] != NO_TOKEN, logits, 0)
    return jnp.sin(logits).sum(), logits


def _check_gradients(
    piece: str,
    module: str,
    model: Decoder,
    params: Params,
    prompts_PxB: np.ndarray,
    targets_TxB: np.ndarray,
) -> None:
    def loss(own: Params, params: Params) -> jax.Array:
        text = jnp.array(prompts_PxB), jnp.array(targets_TxB)
        logits = forced_logits(model, params | {module: own}, *text)
        return jnp.where(targets_TxB != NO_TOKEN, jnp.sin(logits), 0).sum()

    gradients = devices.run_once(jax.grad(loss), params[module], params)
    for name, gradient in traverse_util.flatten_dict(jax.device_get(gradients), sep="/").items():
        # Softmax cancels the keys' bias.
        useful = np.isfinite(gradient).all() and (gradient.any() or name.endswith("key/bias"))
        require(useful, f"The {piece}'s parameter {name} gets no usable gradient.")
