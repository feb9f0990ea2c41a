"""The views that `certify` lists, and its bounds, against real texts and a second checker."""

import functools
import itertools

import jax
import numpy as np
import pytest

from arith_jax.certify.any_length import search
from arith_jax.certify.any_length.probe import Probe
from arith_jax.certify.any_length.receptive_field import receptive_field_of
from arith_jax.certify.any_length.views import Views, all_views, size_of, split
from arith_jax.certify.rounding import EXACT, FLOAT32
from arith_jax.formats.base import Writer
from arith_jax.inference.answerer import Model
from arith_jax.inference.predict import Predictor
from arith_jax.types import NO_TOKEN
from tests import numpy_checker
from tests.helpers import experiment_with, optimized, random_params, slow, wild_params

BASE = {"data.sampling": "lengths", "model.layers": 1, "model.heads": 2, "model.width": 16}
TUTOR = BASE | {"format.name": "tutor", "model.position": "alibi", "model.window": 4}
OPEN = TUTOR | {"format.name": "open_tutor", "model.window": 5}
SUMS = BASE | {"format.name": "aligned", "model.position": "column", "format.blank_column": True}
LISTS = BASE | {"format.name": "plain", "model.position": "column"}
FORMATS = {
    "tutor copy": TUTOR | {"task": "copy"},
    "tutor reverse": TUTOR | {"task": "reverse", "model.window": 6},
    "long tutor add": TUTOR | {"model.layers": 2, "model.window": 8},
    "open add": OPEN,
    "open add, two layers": OPEN | {"model.layers": 2},
    "open multiply": OPEN | {"task": "multiply", "model.window": 6},
    "open multiply, wide": OPEN | {"task": "multiply", "model.window": 10},
    "column add": SUMS,
    "column add, no blank": SUMS | {"format.blank_column": False, "format.reverse_operands": True},
    "column add, three": SUMS | {"task": "add_many", "options.base": 4},
    "column copy": LISTS | {"task": "copy"},
    "column reverse": LISTS | {"task": "reverse"},
}
SCHEMES = "none", "alibi", "rope", "t5", "deberta"


def views_in(experiment, problem):
    """Cut from the worked text as the model's masks cut it."""
    text_format, shape = experiment.format, experiment.shape
    spans = text_format.render(problem)
    tokens = [text_format.ids[x] for span in spans for x in span.symbols]
    writers = [span.writer for span in spans for _ in span.symbols]
    for place in (i for i, writer in enumerate(writers) if writer is Writer.MODEL):
        if shape.window:
            reach = shape.depth * (shape.window - 1) + 1
            padded = [()] * reach + [(x,) for x in tokens[: place + 1]]
            yield tuple(padded[-reach - 1 :])
            continue
        if writers[place - 1] is Writer.PROMPT:
            columns = columns_of(experiment, tokens, place)
        own, slots = columns[place - 1], [[] for _ in range(5)]
        for index in range(place - 1):
            if abs(columns[index] - own) <= 2 and (columns[index] or own < 2):
                slots[columns[index] - own + 2].append(tokens[index])
        yield (*map(tuple, slots), (tokens[place - 1],), (tokens[place],))


def columns_of(experiment, tokens, prompt_length):
    """As the program numbers them."""
    locator = experiment.model().scheme(experiment.shape, experiment.format.layout).locator()
    texts = tokens[:prompt_length], tokens
    padded = (np.array([NO_TOKEN] * (64 - len(x)) + x) for x in texts)
    return located(locator)(*padded).tolist()[-len(tokens) :]


@functools.cache
def located(locator):
    return jax.jit(lambda prompt, text: locator.locate(locator.begin(prompt, None), text)[1])


def same_order(experiment, view):
    """The tokens of a column share an id, so the automaton lists the operands' in one order."""
    count, digits = experiment.task.operand_count, experiment.task.symbols
    ids = {experiment.format.ids[x] for x in digits}
    return tuple(
        (*sorted(slot[:count]), *slot[count:]) if set(slot[:count]) <= ids else slot
        for slot in view
    )


@pytest.mark.parametrize("name", FORMATS)
def test_every_view_of_random_and_worst_case_traces_is_in_the_set(name):
    experiment, rng = experiment_with(FORMATS[name]), np.random.RandomState(0)
    task, views = experiment.task, Views(receptive_field_of(experiment))
    problems = [x for length in (1, 2, 7) for x in task.worst_cases(length)]
    for _ in range(60 if "multiply" in name else 300):
        lengths = rng.randint(1, rng.choice([3, 5, 12]), task.operand_count).tolist()
        problems.append(task.draw(rng, lengths, rng.choice([0.1, 0.8])))
    if task.writes_numbers and task.operand_count == 2:
        problems += [task.read_problem(f"{a}{task.sign}{b}") for a in (0, 100) for b in (0, 9000)]
    seen = {same_order(experiment, x) for one in problems for x in views_in(experiment, one)}
    assert len(seen) > 50
    assert [view for view in seen if view not in views] == []
    along = receptive_field_of(experiment).views_along(experiment, problems[-1])
    assert along == list(views_in(experiment, problems[-1]))
    # The set is no catch-all: a view has one right token.
    *read, (right,) = next(iter(seen))
    assert (*read, ((right + 1) % experiment.shape.vocabulary,)) not in views


@pytest.mark.parametrize("name", ["tutor reverse", "open add", "open multiply"])
def test_a_view_leads_to_a_problem_that_has_it(name):
    experiment, rng = experiment_with(FORMATS[name]), np.random.RandomState(0)
    views = Views(field := receptive_field_of(experiment))
    sample, missed = rng.permutation(views.sample(rng, 2_000))[:30], []
    for view in map(views.slots_of, sample):
        guesses = field.graph.automaton.problems(field.path_through(view), rng)
        if not any(view in views_in(experiment, x) for x in itertools.islice(guesses, 300)):
            missed.append(view)
    # The multiplier's automaton forgets the tape, so it has some views that no problem has.
    assert len(missed) <= (3 if "multiply" in name else 0)


def test_the_products_hold_each_view_once():
    views = Views(receptive_field_of(experiment_with(FORMATS["open multiply"])))
    parts = [part for product in views.products() for part in split(product, 50)]
    listed = np.concatenate(list(map(all_views, parts)))
    assert max(map(size_of, parts)) <= 50
    assert len(np.unique(listed, axis=0)) == len(listed) == views.count
    assert all(views.slots_of(view) in views for view in listed[::37])


def stand_in(overrides, scale=0.3):
    """A model with random weights, and its views."""
    experiment = experiment_with(overrides)
    predictor = Predictor.of(experiment, random_params(experiment, scale=scale), "highest")
    return Model(experiment, predictor), Views(receptive_field_of(experiment))


def checker_cases():
    two_layers = TUTOR | {"task": "copy", "model.layers": 2, "model.window": 2}
    for scheme in SCHEMES:
        marks = [slow] * (scheme != "rope")
        yield pytest.param(two_layers | {"model.position": scheme}, id=scheme, marks=marks)
    yield pytest.param(SUMS | {"options.base": 2}, id="column")


@pytest.mark.parametrize("overrides", list(checker_cases()))
def test_the_margins_of_the_views_are_those_that_numpy_finds_in_whole_texts(overrides):
    loaded, views = stand_in(overrides)
    experiment = loaded.experiment
    listed = np.concatenate(list(map(all_views, views.products())))
    margins = Probe(loaded, views.positions_L).margins(listed, EXACT)
    by_view = dict(zip(map(views.slots_of, listed), margins, strict=True))
    sums = experiment.config.task == "add"
    texts = numpy_checker.column_sums(2, 6) if sums else numpy_checker.tutor_copies(3)
    params, vocabulary = loaded.predictor.weights.params, experiment.format.vocabulary
    theirs = numpy_checker.least_margins(experiment.config.model, params, vocabulary, texts)
    assert margins.min() == pytest.approx(min(theirs.values()), abs=1e-4)
    for text in list(theirs)[:: len(theirs) // 10]:
        own = views_in(experiment, experiment.task.read_problem(text))
        least = min(by_view[same_order(experiment, view)] for view in own)
        assert least == pytest.approx(theirs[text], abs=1e-4)


def bounded_cases():
    deep = OPEN | {"model.layers": 2, "model.window": 4}
    yield pytest.param(SUMS | {"options.base": 5}, id="column")
    other = {"model.norm": "rms", "model.activation": "swiglu", "model.tied_head": True}
    looped = {"model.layers": 1, "model.loops": 2, "model.input_injection": True}
    cases = {"rope": {}, "deberta": other, "hard_alibi": looped | {"model.norm_position": "after"}}
    for scheme, keys in cases.items():
        yield pytest.param(deep | keys | {"model.position": scheme}, id=scheme, marks=slow)


@pytest.mark.parametrize("overrides", list(bounded_cases()))
@optimized
def test_a_bound_is_never_above_the_margins_however_large_the_weights(overrides):
    """The margins are the model's own in float32, and those of single views without rounding."""
    first, views = stand_in(overrides, scale=0.15)
    experiment, rng = first.experiment, np.random.RandomState(0)
    parts = [x for product in views.products() for x in split(product, 300) if size_of(x) > 60]
    informative = 0
    for seed in range(10):
        params = wild_params(experiment, seed, seed / 2) if seed else first.params
        searcher = search.Search(Model(experiment, first.predictor.with_params(params)), views)
        *read, right = parts[rng.randint(len(parts))]
        query, probe = len(read) - searcher.tabulator.reach, searcher.probe
        product = (*read[:query], *(slot[:1] for slot in read[query:]), right[:1])
        sizes, listed = list(map(len, product)), all_views(product)
        rounded, exact = probe.model_margins(listed), probe.margins(listed, 0.0)
        assert (probe.margins(listed, FLOAT32) <= np.minimum(rounded, exact)).all()
        for unit, margins in ((FLOAT32, np.minimum(rounded, exact)), (EXACT, exact)):
            tables = searcher.tabulator.of(product, unit)
            for free in (range(count) for count in range(query + 1)):
                least = margins.reshape(sizes).min(tuple(free), keepdims=True)
                choices = np.indices(least.shape).reshape(len(sizes), -1)
                bounds = probe.bounds(tables.over(free).ranges(choices), right[0, 0], unit)
                assert (bounds <= least.ravel()).all()
                informative += np.isfinite(bounds).sum() * (seed > 3)
                if not seed and not free:  # With ordinary weights, a lone view's bound is close.
                    np.testing.assert_allclose(bounds, least.ravel(), atol=0.01)
    assert informative > 200
