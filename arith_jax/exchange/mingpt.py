"""minGPT adder checkpoints, such as those that Xu et al. published."""

import hashlib
import re

import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from arith_jax.config.schema import SIZES, make_config
from arith_jax.errors import InputError, look_up, quoted
from arith_jax.experiment import Experiment
from arith_jax.pretrained.family import Tensors
from arith_jax.pretrained.gpt2 import FUSED, gpt2_name
from arith_jax.pretrained.torch_files import NoStateDictError, read_state_dict
from arith_jax.run import Run, load_run
from arith_jax.storage import checkpoints, paths
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks import TASKS
from arith_jax.tasks.numeric import NumericTask
from arith_jax.types import Params, PathLike

_TOKENS, _POSITIONS = "transformer.wte.weight", "transformer.wpe.weight"
_CAUSAL_MASK = re.compile(r"transformer\.h\.\d+\.attn\.bias")


def import_mingpt(
    file: PathLike,
    workdir: PathLike,
    *,
    task: str = "add",
    heads: int | None = None,
    digits: int = 3,
) -> Run:
    """Turns a minGPT `state_dict` into a run directory. It needs PyTorch, and runs no pickled code.

    Args:
        file: The `.pt` file.
        workdir: A new or empty directory.
        task: What the model was trained on.
        heads: The number of heads, which the shapes do not show. nano, micro and mini imply it.
        digits: The length of the training operands, which sets the rule's modulus.
    """
    path = paths.path_of(file)
    tensors = _read_tensors(path)
    experiment = Experiment.from_config(_infer_config(path, tensors, task, heads, digits))
    params = _map_weights(path, tensors, experiment.abstract_params())
    origin = {"kind": "mingpt", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    run = RunDirectory(paths.path_of(workdir), experiment.config, origin)
    with run.writing():
        if not checkpoints.saved_steps(run.checkpoints):
            checkpoints.save(run.checkpoints, 0, params=params)
    return load_run(run.path, step=0)


def _not_a_checkpoint(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is not a minGPT checkpoint: {cause}.")


def _read_tensors(path: Path) -> Tensors:
    if not path.is_file():
        raise _not_a_checkpoint(path, "there is no such file")
    try:
        tensors = read_state_dict(path)
    except NoStateDictError as error:
        raise _not_a_checkpoint(path, str(error)) from error
    return {name: x for name, x in tensors.items() if not _CAUSAL_MASK.fullmatch(name)}


def _infer_config(
    path: Path, tensors: Tensors, task_name: str, heads: int | None, digits: int
) -> ConfigDict:
    for name in (_TOKENS, _POSITIONS):
        if name not in tensors or tensors[name].ndim != 2:
            raise _not_a_checkpoint(path, f"it has no matrix {name}")
    (vocabulary, width), context = tensors[_TOKENS].shape, len(tensors[_POSITIONS])
    layers = sum(name.endswith(".ln_1.weight") for name in tensors)

    task = look_up("task", task_name, TASKS)()
    if not (isinstance(task, NumericTask) and task.has_lattice):
        raise InputError(f"minGPT's adder format holds numbers, so --task cannot be {task_name}.")
    fitting = [n for n in range(1, context) if 2 * n + task.answer_digits(n) - 1 == context]
    if vocabulary != 10 or not fitting:
        raise InputError(
            f"{path} is not a model of {task_name} on padded digits: its vocabulary is "
            f"{vocabulary} and its context {context}."
        )
    if digits > fitting[0]:
        raise InputError(f"--digits is {digits}, but {path} reads at most {fitting[0]} digits.")

    named = [k for k, size in SIZES.items() if (size["layers"], size["width"]) == (layers, width)]
    if named:
        model = {"size": named[0], "heads": heads}
    elif heads is not None:
        model = {"layers": layers, "width": width, "heads": heads}
    else:
        raise InputError(
            f"{path} has {layers} layers of width {width}, which is none of {', '.join(SIZES)}, "
            "and its shapes do not show the number of heads. Give it with --heads."
        )
    return make_config(
        {
            "task": task_name,
            "steps": 0,
            "model": model,
            "format.operand_digits": fitting[0],
            "data": {"digits": digits, "ood_digits": max(digits + 1, 2)},
        }
    )


def _map_weights(path: Path, tensors: Tensors, like: Params) -> Params:
    wanted = traverse_util.flatten_dict(like, sep="/")
    sources = {name: gpt2_name(name) for name in wanted}
    for stray in sorted(tensors.keys() ^ set(sources.values())):
        fault = "has an unknown" if stray in tensors else "lacks the"
        raise _not_a_checkpoint(path, f"it {fault} tensor {quoted(stray, 80)}")

    params = {}
    for name, source in sources.items():
        weights, (*_, module, leaf) = np.atleast_1d(tensors[source]), name.split("/")
        if module in FUSED and len(weights) % len(FUSED) == 0:
            weights = np.split(weights, len(FUSED))[FUSED.index(module)]
        params[name] = np.ascontiguousarray(weights.T if leaf == "table" else weights)
        if params[name].shape != wanted[name].shape:
            raise _not_a_checkpoint(path, f"{source} has the shape {tensors[source].shape}")
        if not np.isfinite(weights).all():
            raise _not_a_checkpoint(path, f"{source} holds NaN or infinity")
    return traverse_util.unflatten_dict(params, sep="/")
