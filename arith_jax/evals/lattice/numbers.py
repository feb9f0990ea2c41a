"""A model's answers to operand pairs, as integer arrays."""

import numpy as np

from arith_jax.errors import InputError
from arith_jax.evals.subject import Subject
from arith_jax.formats.base import Format
from arith_jax.formats.padded import NOT_A_NUMBER, Padded
from arith_jax.inference.completion import Completion
from arith_jax.tasks.base import Problem, Task

INT64_DIGITS = 18
_RENDERED_AT_ONCE = 10_000


def lattice_task(text_format: Format) -> Task:
    """The format's task, if a lattice can be scored in it."""
    if not text_format.task.has_lattice:
        raise InputError("A lattice needs a task on two numbers. For this one, use `eval lengths`.")
    if isinstance(text_format, Padded) and text_format.answer_digits > INT64_DIGITS:
        raise InputError(
            f"The lattice holds answers of at most {INT64_DIGITS} digits, and this model "
            f"writes {text_format.answer_digits}."
        )
    return text_format.task


def problems_of(a_N: np.ndarray, b_N: np.ndarray) -> list[Problem]:
    pairs = zip(a_N.tolist(), b_N.tolist(), strict=True)
    return [Problem((tuple(str(a)), tuple(str(b)))) for a, b in pairs]


def fixed_width(subject: Subject) -> Padded | None:
    """The format, if every prompt has the same number of tokens."""
    text_format, source = subject.experiment.format, subject.experiment.source
    return text_format if isinstance(text_format, Padded) and source.reads_symbols else None


def answer_pairs(subject: Subject, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
    text_format = subject.experiment.format
    if padded := fixed_width(subject):
        prompts = np.stack(padded.render_numbers(a_N, b_N), axis=1, dtype=np.int32)
        outputs = subject.predictor.outputs(prompts, padded.answer_digits)
        numbers, is_number = padded.parse_numbers(outputs.T, np.int64(0))
        return np.where(is_number, numbers, NOT_A_NUMBER)
    answers: list[int] = []
    for start in range(0, len(a_N), _RENDERED_AT_ONCE):
        problems = problems_of(*(x[start : start + _RENDERED_AT_ONCE] for x in (a_N, b_N)))
        completions = zip(problems, subject.complete(problems), strict=True)
        answers += [_number(text_format, *pair) for pair in completions]
    return np.array(answers, np.int64)


def _number(text_format: Format, problem: Problem, done: Completion) -> int:
    if done.answer is None or len(done.answer) > INT64_DIGITS:
        return NOT_A_NUMBER
    # The true digits with a wrong marker, or wrong padding, are no exact match.
    if not done.correct and done.answer == text_format.task.solve(problem):
        return NOT_A_NUMBER
    return int("".join(done.answer))
