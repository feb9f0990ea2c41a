"""Which kernel is fastest on this platform."""

from collections.abc import Callable

from arith_jax.models.kernels.base import Kernel
from arith_jax.models.kernels.fused import Fused
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.models.kernels.triangle import Triangle
from arith_jax.runtime import backend, tuning

_AMPERE = 8.0


def kernel_for(training_tokens: int, longest_text: Callable[[], int], pretrained: bool) -> Kernel:
    """For training on texts of this many tokens, or with 0 for decoding."""
    device = backend.local_devices()[0]
    match backend.platform():
        case "gpu":
            has_flash = float(getattr(device, "compute_capability", 0)) >= _AMPERE
            return Fused("cudnn" if has_flash else None)
        case "tpu":  # Its matrix unit would pad a head of 16 features to 128.
            in_lanes = not pretrained and longest_text() <= tuning.LONGEST_IN_TPU_LANES
            return Lanes() if in_lanes else Matmul()
        case _:
            in_lanes = training_tokens <= (0 if pretrained else tuning.LONGEST_TRAINED_IN_LANES)
            return Lanes() if in_lanes else Triangle()
