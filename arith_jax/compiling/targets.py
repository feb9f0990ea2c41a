"""The accelerators that a program can be compiled for, and the compiler that each needs."""

import importlib.util
import re
from collections.abc import Sequence

import jax
from jax.experimental import topologies

from arith_jax.errors import InputError, quoted, require_extra

# The figures of an H100 SXM, as openxla/xla lists them in target_config/specs/h100_sxm.txtpb.
_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  name: "NVIDIA H100 80GB HBM3"
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  shared_memory_per_core: 233472
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  dnn_version: "9.10.0" cub_version: "3.1.2"
}
"""
_GPUS = {"h100": _H100}


def require_compiler(topology: str) -> None:
    """Raises `InputError` if the topology is malformed, or its compiler is not installed."""
    if topology in _GPUS:
        cuda = 12 if importlib.util.find_spec("jax_cuda12_plugin") else 13
        require_extra("cuda13", "Compiling for a GPU", f"jax_cuda{cuda}_plugin")
    elif re.fullmatch(r"\w+:\d+(x\d+)+", topology):
        require_extra("tpu", "Compiling for a TPU", "libtpu")
    else:
        raise InputError(
            f"--topology takes {', '.join(_GPUS)} or a TPU's CHIP:SHAPE, such as v5e:2x2, not "
            f"{quoted(topology)}."
        )


def devices_of(topology: str) -> Sequence[jax.Device]:
    """Loads the topology's compiler, and returns devices that compile but cannot run."""
    try:
        if topology not in _GPUS:
            return topologies.get_topology_desc(topology, "tpu").devices
        card = {"target_config": _GPUS[topology], "topology": "1x1x1"}
        return topologies.get_topology_desc(topology, "cuda", **card).devices
    except (RuntimeError, ValueError) as error:
        compiler = "The CUDA plugin" if topology in _GPUS else "libtpu"
        cause = " ".join(str(error).split())
        raise InputError(f"{compiler} cannot describe {topology}: {cause}") from error
