"""Problems that carry an answer of the user's choosing, right or wrong."""

import functools
from collections.abc import Callable, Iterable, Mapping

from arith_jax.data.reading import read_answer, read_problem
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import Format, without_end
from arith_jax.tasks.base import Problem, Symbols, Task

Labels = Mapping[str, str] | Iterable[tuple[str, str]]
"""Problems and their answers, as people write them."""
IN_MEMORY = "<memory>"
"""The `data.train_file` of a run whose labels came from Python."""


class Labelled(Problem):
    """Adds a label to a problem. It still equals the bare problem, so no test can hold either."""

    label: Symbols


def labelled(task: Task, problem: Problem, answer: str) -> Labelled:
    """Returns the problem with this answer, which is written as a person writes it."""
    if not answer.strip():
        raise InputError(f"{quoted(task.write_problem(problem))} comes with no answer.")
    if not (label := read_answer(task, answer)):
        raise InputError(
            f"Cannot read {quoted(answer)} as an answer to {quoted(task.write_problem(problem))}."
        )
    found = Labelled(problem.operands)
    found.label = label
    return found


def read_labels(task: Task, labels: Labels) -> list[Labelled]:
    """Reads a mapping from problems to answers, or pairs of them."""
    given = labels.items() if isinstance(labels, Mapping) else labels
    pairs = list(given) if isinstance(given, Iterable) else []
    if not pairs or not all(map(_is_pair_of_texts, pairs)):
        raise InputError('Give labels as strings, as in {"1+2": "4"} or [("1+2", "4")].')
    return [labelled(task, read_problem(task, text), answer) for text, answer in pairs]


def _is_pair_of_texts(x: object) -> bool:
    return isinstance(x, tuple | list) and len(x) == 2 and all(isinstance(y, str) for y in x)


def labels_of(task: Task, problems: Iterable[Problem]) -> list[str]:
    """Returns the labels of those problems that have one, as a person writes them."""
    return [task.write_answer(x.label) for x in problems if isinstance(x, Labelled)]


def is_true(task: Task, problem: Problem) -> bool:
    """Tells whether a problem's label, if it has one, is the true answer or the true tags."""
    bare = Problem(problem.operands)
    is_tags = task.classifies and len(task.solve(problem)) > 1
    return task.solve(problem) == (task.labels if is_tags else task.solve)(bare)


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
