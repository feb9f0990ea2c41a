"""Any environment, for a model that reads and writes subwords."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.envs.base import STRAY, Environment, Reply
from arith_jax.types import NO_TOKEN


class _State(NamedTuple):
    inner: Any
    reply: Reply
    """The inner environment's last."""
    word_W: jax.Array
    """The subwords of a symbol that the model has begun."""
    owed_R: jax.Array
    """The subwords that are still to write of the inner environment's symbol."""


@dataclasses.dataclass(frozen=True, eq=False)
class Spelled(Environment):
    """Wraps an environment for a model that has subwords.

    It starts from the prompt's symbols, and then takes and forces subwords.

    A symbol reaches the inner environment with its last subword. If a longer symbol begins in the
    same way, it waits for the next subword to tell the two apart.
    """

    inner: Environment
    spellings_SxW: np.ndarray
    """Padded on the right, by at least one."""
    cue: tuple[int, ...]
    """Written before each of the inner environment's turns."""
    ends: tuple[int, ...]
    """Each of these subwords stands for the symbol `end`."""
    end: int

    def init(self, prompt_P: jax.Array) -> tuple[_State, Reply]:
        inner, reply = self.inner.init(prompt_P)
        width = self.spellings_SxW.shape[1]
        word, owed = (jnp.full(n, NO_TOKEN, jnp.int32) for n in (width, width + len(self.cue)))
        return _State(inner, reply, word, owed), reply

    def step(self, state: _State, token: jax.Array) -> tuple[_State, Reply]:
        writing, blank_W = state.owed_R[0] != NO_TOKEN, jnp.full_like(state.word_W, NO_TOKEN)
        owed_R = jnp.append(state.owed_R[1:], jnp.int32(NO_TOKEN))
        written, held = state.reply.forced, (state.word_W != NO_TOKEN).sum()
        if state.reply.stored is not None:
            state = state._replace(reply=state.reply._replace(stored=jnp.int32(NO_TOKEN)))

        word_W = state.word_W.at[held].set(token)
        symbol, unfinished = self._match(word_W)
        breaks = (held > 0) & (symbol == STRAY) & ~unfinished
        state = self._pass_on(state, self._match(state.word_W)[0], breaks)

        word_W = jnp.where(breaks, blank_W.at[0].set(token), word_W)
        symbol, unfinished = self._match(word_W)
        ends = (token == np.array(self.ends)).any()
        symbol = jnp.select([writing, ends], [written, self.end], symbol)
        whole = jnp.where(writing, owed_R[0] == NO_TOKEN, ends | ~unfinished)
        state = self._pass_on(state, symbol, whole & ~state.reply.done)

        forced = state.reply.forced
        spelling_W, cue = jnp.asarray(self.spellings_SxW)[forced], jnp.array(self.cue, jnp.int32)
        cued_R = jnp.concatenate([cue, spelling_W])
        next_R = jnp.where(writing, jnp.concatenate([spelling_W, cue * 0 + NO_TOKEN]), cued_R)
        owed_R = jnp.where(whole & (forced != NO_TOKEN), next_R, owed_R)
        state = state._replace(word_W=jnp.where(whole | writing, blank_W, word_W), owed_R=owed_R)
        return state, state.reply._replace(forced=owed_R[0])

    def _match(self, word_W: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the symbol that these subwords spell, and whether they begin a longer one."""
        same_SxW = word_W == self.spellings_SxW
        exact_S = same_SxW.all(axis=1)
        begun_S = (same_SxW | (word_W == NO_TOKEN)).all(axis=1) & ~exact_S
        return jnp.where(exact_S.any(), exact_S.argmax(), STRAY), begun_S.any()

    def _pass_on(self, state: _State, symbol: jax.Array, wanted: jax.Array) -> _State:
        inner, reply = self.inner.step(state.inner, symbol)
        if reply.stored is not None and state.reply.stored is not None:
            reply = reply._replace(stored=jnp.maximum(reply.stored, state.reply.stored))
        moved = state._replace(inner=inner, reply=reply)
        return jax.tree.map(lambda new, old: jnp.where(wanted, new, old), moved, state)
