"""The random offsets with which short training examples cover a whole table of positions."""

import jax
import jax.numpy as jnp


def random_offset(key: jax.Array, largest: jax.Array, span: jax.Array, even: bool) -> jax.Array:
    """Draws an offset from 0 to `largest`, for an example whose ids cover `span` rows.

    Under uniform offsets, the first row is trained `span` times less often than one in the middle,
    and yet every test reads it. With `even`, an example may overhang either end of the table, and
    is then pushed back in. So the rows at the ends are trained about as often as the others.
    """
    overhang = (span - 1) * even
    return jnp.clip(jax.random.randint(key, (), -overhang, largest + 1 + overhang), 0, largest)
