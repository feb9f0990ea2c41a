"""Problems that carry an answer of the user's choosing, right or wrong."""

import functools
from collections.abc import Callable

from arith_jax.data.reading import read_answer
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import Format, without_end
from arith_jax.tasks.base import Problem, Symbols, Task


class Labelled(Problem):
    """Adds a label to a problem. It still equals the bare problem, so no test can hold either."""

    label: Symbols


def labelled(task: Task, problem: Problem, answer: str) -> Labelled:
    """Returns the problem with this answer, which is written as a person writes it."""
    if not (label := read_answer(task, answer)):
        raise InputError(
            f"Cannot read {quoted(answer)} as an answer to {quoted(task.write_problem(problem))}."
        )
    found = Labelled(problem.operands)
    found.label = label
    return found


def honour_labels(task: Task) -> None:
    """Makes this task answer a `Labelled` problem with its label, so that any format writes it."""

    def answer(own: Callable[[Problem], Symbols], problem: Problem) -> Symbols:
        return problem.label if isinstance(problem, Labelled) else own(problem)

    for name in ("solve", "labels"):
        vars(task)[name] = functools.partial(answer, getattr(task, name))


def require_writable(text_format: Format, problem: Labelled) -> None:
    """Refuses a label that no text of the format would give as its answer."""
    task, bare = text_format.task, Problem(problem.operands)
    if problem.label == text_format.true_answer(bare):
        return
    if text_format.environment.replies:
        reason = "its environment takes part in the answer, so only the true one has a text"
    elif not _reads_back(text_format, problem):
        reason = "the text would not read back as that answer"
    else:
        return
    raise InputError(
        f"The format {text_format.options.name} cannot write "
        f"{quoted(task.write_answer(problem.label))} as the answer to "
        f"{quoted(task.write_problem(bare))}: {reason}."
    )


def _reads_back(text_format: Format, problem: Labelled) -> bool:
    try:
        text = text_format.worked(problem)
    except (InputError, IndexError):  # The label is wider than the format's places or markers.
        return False
    known = text_format.ids.keys() >= set(text)
    return known and text_format.parse(without_end(text)) == problem.label
