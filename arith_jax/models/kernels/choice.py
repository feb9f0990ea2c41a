"""Which kernel is fastest on this platform."""

from collections.abc import Callable

from arith_jax.models.kernels.base import Kernel
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.runtime import backend, tuning


def kernel_for(training_tokens: int, longest_text: Callable[[], int], pretrained: bool) -> Kernel:
    """For training on texts of this many tokens, or with 0 for decoding."""
    if backend.platform() == "tpu":  # Its matrix unit would pad a head of 16 features to 128.
        in_lanes = not pretrained and longest_text() <= tuning.LONGEST_IN_TPU_LANES
    else:
        longest = 0 if pretrained else tuning.LONGEST_TRAINED_IN_LANES
        in_lanes = backend.on_cpu() and training_tokens <= longest
    return Lanes() if in_lanes else Matmul()
