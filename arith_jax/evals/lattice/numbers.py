"""A model's answers to operand pairs, as integer arrays."""

import numpy as np

from arith_jax.errors import InputError
from arith_jax.formats.base import Format
from arith_jax.formats.padded import Padded
from arith_jax.inference.answerer import Model
from arith_jax.inference.completion import Completion
from arith_jax.tasks.base import Problem
from arith_jax.tasks.digits import digits_of
from arith_jax.tasks.numeric import NumericTask, as_numeric

_RENDERED_AT_ONCE = 10_000


def lattice_task(text_format: Format) -> NumericTask:
    """Returns the format's task, and raises `InputError` if it has no lattice that can be scored.

    The task must take two numbers, and the `padded` format's answers must fit in an int64.
    """
    need = "A lattice needs a task on two numbers. For this one, use `eval lengths`"
    task = as_numeric(text_format.task, need, operands=2)
    if isinstance(text_format, Padded) and text_format.answer_digits > task.int64_digits:
        raise InputError(
            f"The lattice holds answers of at most {task.int64_digits} digits, and this model "
            f"writes {text_format.answer_digits}."
        )
    return task


def problems_of(task: NumericTask, a_N: np.ndarray, b_N: np.ndarray) -> list[Problem]:
    a, b = ([digits_of(x, task.base) for x in side.tolist()] for side in (a_N, b_N))
    return list(map(Problem, zip(a, b, strict=True)))


def fixed_width(model: Model) -> Padded | None:
    """Returns the model's format if all its prompts have the same number of tokens, or else None.

    That takes the `padded` format, and a model that has weights and one token for each symbol.
    """
    text_format, source = model.experiment.format, model.experiment.source
    ours = model.has_weights and source.reads_symbols
    return text_format if isinstance(text_format, Padded) and ours else None


def answer_pairs(model: Model, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
    task = lattice_task(model.experiment.format)
    if padded := fixed_width(model):
        prompts = np.stack(padded.render_numbers(a_N, b_N), axis=1, dtype=np.int32)
        outputs = model.predictor.outputs(prompts, padded.answer_digits)
        numbers, is_number = padded.parse_numbers(outputs.T, np.int64(0))
        return np.where(is_number, numbers, task.no_number)
    answers: list[int] = []
    for start in range(0, len(a_N), _RENDERED_AT_ONCE):
        problems = problems_of(task, *(x[start : start + _RENDERED_AT_ONCE] for x in (a_N, b_N)))
        completions = model.complete(problems)
        if causes := sorted({str(done.cut_off) for done in completions if not done.answered}):
            raise InputError(
                f"Some pairs have no reply to score ({', '.join(causes)}), and a lattice "
                "counts all. The replies so far are stored, and the same command asks for the "
                "failed ones again. `eval file` scores only what is answered."
            )
        answers += [_number(task, *pair) for pair in zip(problems, completions, strict=True)]
    return np.array(answers, np.int64)


def _number(task: NumericTask, problem: Problem, done: Completion) -> int:
    if (
        done.answer is None
        or task.read_answer(done.answer) is None
        or len(done.answer) > task.int64_digits
    ):
        return task.no_number
    # The true digits with a wrong marker, or wrong padding, are no exact match.
    if not done.correct and done.answer == task.solve(problem):
        return task.no_number
    return task.value(done.answer)
