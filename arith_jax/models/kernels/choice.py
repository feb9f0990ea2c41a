"""Chooses this platform's fastest attention kernel, or plain `attend` if ARITH_JAX_PLAIN is set."""

from collections.abc import Callable

from arith_jax.models import attention
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.kernels.matmul import Fused, Matmul
from arith_jax.models.kernels.triangle import Triangle
from arith_jax.models.tokens import Attend
from arith_jax.runtime import backend, tuning


def kernel_for(training_tokens: int, longest_text: Callable[[], int], pretrained: bool) -> Attend:
    """Returns the attention kernel for training on texts of `training_tokens` tokens.

    If `training_tokens` is 0, it returns the kernel for decoding.
    """
    if backend.runs_plainly():
        return attention.attend
    match backend.platform():
        case "gpu":
            return Fused()
        case "tpu":  # Its matrix unit would pad a head of 16 features to 128.
            in_lanes = not pretrained and longest_text() <= tuning.LONGEST_IN_TPU_LANES
            return Lanes() if in_lanes else Matmul()
        case _:
            in_lanes = training_tokens <= (0 if pretrained else tuning.LONGEST_TRAINED_IN_LANES)
            return Lanes() if in_lanes else Triangle()
