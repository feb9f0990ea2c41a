"""Which kernel is fastest on this platform."""

from collections.abc import Callable

from arith_jax.models.kernels.base import Kernel
from arith_jax.models.kernels.fused import Fused
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.models.kernels.triangle import Triangle
from arith_jax.runtime import backend, tuning


def kernel_for(training_tokens: int, longest_text: Callable[[], int], pretrained: bool) -> Kernel:
    """Returns the kernel for training on texts of this many tokens, or with 0 for decoding."""
    match backend.platform():
        case "gpu":
            return Fused()
        case "tpu":  # Its matrix unit would pad a head of 16 features to 128.
            in_lanes = not pretrained and longest_text() <= tuning.LONGEST_IN_TPU_LANES
            return Lanes() if in_lanes else Matmul()
        case _:
            in_lanes = training_tokens <= (0 if pretrained else tuning.LONGEST_TRAINED_IN_LANES)
            return Lanes() if in_lanes else Triangle()
