"""The model and trainer against the authors' answers, and against an independent PyTorch model."""

import csv

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.data.encoding import encode
from arith_jax.evals.lattice.decoders.broadcasting import Broadcasting
from arith_jax.evals.lattice.decoders.walking import Walking
from arith_jax.evals.lattice.window import Window
from arith_jax.exchange.gpt2 import FoundGpt2
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.feeds import FixedSet
from arith_jax.training.state import Optimizer
from tests.helpers import experiment_with, snapshot


@pytest.fixture
def make_peer(torch):
    from benchmarks.torch_peer import Peer

    torch.manual_seed(0)
    return Peer


@pytest.mark.parametrize(("name", "near_ties"), [("model_14", 2), ("model_s2", 0)])
def test_imported_models_give_the_authors_answers(authors, cli, tmp_path, as_gpu, name, near_ties):
    cli("import", authors / f"{name}.pt", "--task=add", f"--workdir={tmp_path}")
    with (authors / "greedy_answers.csv").open() as file:
        rows = list(csv.DictReader(file))
    problems = [f"{row['a']}+{row['b']}" for row in rows]
    answers = cli("ask", f"--workdir={tmp_path}", "--json", *problems)["answers"]
    assert len(rows) == 2_000
    assert sum(x != row[name] for x, row in zip(answers, rows, strict=True)) <= near_ties

    a, b, expected = (np.array([int(row[key]) for row in rows]) for key in ("a", "b", name))
    walked = Walking(arith_jax.load_run(tmp_path)._loaded).answer_sample(a, b)
    assert (walked != expected).sum() <= near_ties

    as_gpu()
    decoder = Broadcasting(arith_jax.load_run(tmp_path)._loaded, 10_000)
    assert (decoder.answer_sample(a, b) != expected).sum() <= near_ties
    decoder.prefixes = 1  # Each pair gets a tile, and shares its prefix with its nine siblings.
    tiles = (Window(range(x, x + 1), range(y, y + 1)) for x, y in zip(a, b, strict=True))
    shared = [decoder.answer_tile(x, jax.devices()[0])[0].to_numpy()[0] for x in tiles]
    assert decoder.shares_prefixes
    assert (shared != expected).sum() <= near_ties


def test_the_fast_lattice_equals_pytorch_on_a_half_trained_model(
    authors, torch, make_peer, tmp_path
):
    run = arith_jax.import_model(authors / "model_14.pt", tmp_path / "run")
    a, b = range(890, 1110), range(1975, 2015)
    result = run.score_lattice(a, b, save=tmp_path / "answers.npy")
    pairs = torch.cartesian_prod(torch.tensor(a), torch.tensor(b))
    expected = make_peer.load_nano(authors / "model_14.pt").answer(*pairs.T, cached=False)
    assert (np.load(tmp_path / "answers.npy").ravel() != expected.numpy()).mean() <= 1e-3
    assert 0.02 < result.rule_matches / result.pairs < 0.5
    assert result.training_pairs is None


def test_training_steps_equal_pytorchs(torch, make_peer):
    """One example and no dropout give both sides the same batches."""
    overrides = {"model.dropout": 0.0, "optimizer.weight_decay": 2.0, "batch_size": 3}
    experiment = experiment_with(overrides)
    examples = encode(experiment.format, [experiment.task.read_problem("349+705")])
    peer = make_peer()
    peers_optimizer = peer.optimizer(decay=2.0)

    def peers_params():
        tensors = {name: tensor.numpy().copy() for name, tensor in peer.state_dict().items()}
        return FoundGpt2("peer", tensors, "").params(experiment.abstract_params())

    optimizer = Optimizer(experiment)
    dispatcher = Dispatcher(
        optimizer, [experiment], [FixedSet(examples, experiment.config.batch_size)]
    )
    state = dispatcher.place([optimizer.first_state(experiment, peers_params())])
    for step in range(20):
        state, (health,) = dispatcher.advance(state, [step], 1)
        loss = peer.train_step(peers_optimizer, torch.tensor(np.hstack(examples[:2])).long())
        assert health.loss == pytest.approx(float(loss), rel=1e-4)
    ours, theirs = map(jax.tree.leaves, (dispatcher.fetch(state)[0].params, peers_params()))
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, atol=2e-5)


def test_an_unnamed_size_needs_its_number_of_heads(torch, make_peer, tmp_path):
    peer = make_peer(layers=1, heads=2, width=16).eval()
    for weights in peer.parameters():
        torch.nn.init.normal_(weights)
    torch.save(peer.state_dict(), tmp_path / "model.pt")
    with pytest.raises(arith_jax.InputError, match="--heads"):
        arith_jax.import_model(tmp_path / "model.pt", tmp_path / "run")

    run = arith_jax.import_model(tmp_path / "model.pt", tmp_path / "run", None, {"model.heads": 2})
    a, b = torch.randint(100_000, (2, 50))
    expected = [str(answer) for answer in peer.answer(a, b, cached=True).tolist()]
    assert run.ask(*(f"{x}+{y}" for x, y in zip(a, b, strict=True))) == expected


def test_importing_again_is_harmless_and_other_weights_are_refused(authors, tmp_path):
    arith_jax.import_model(authors / "model_s2.pt", tmp_path)
    before = snapshot(tmp_path)
    assert arith_jax.import_model(authors / "model_s2.pt", tmp_path).ask("1349+2705") == ["1054"]
    with pytest.raises(arith_jax.InputError, match="another run"):
        arith_jax.import_model(authors / "model_14.pt", tmp_path)
    with pytest.raises(arith_jax.InputError, match="another run"):
        arith_jax.train_run("equivalence_add", tmp_path, {"steps": 0})
    assert snapshot(tmp_path) == before


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


FAULTS = {
    "plain weights": lambda state, path: {"x": MakesAFile(path / "ran")},
    "only tensors": lambda state, path: {"step": 3},
    "several": lambda state, path: {"ema": state, "last": state},
    "no matrix": lambda state, path: {"weight": state["lm_head.weight"]},
    "lacks the": lambda state, path: {k: v for k, v in state.items() if k != "lm_head.weight"},
    "unknown": lambda state, path: {**state, "lm_head.bias": state["lm_head.weight"][:, 0]},
    "shape": lambda state, path: {**state, "lm_head.weight": state["lm_head.weight"].T},
    "NaN": lambda state, path: {**state, "lm_head.weight": state["lm_head.weight"] / 0},
    "context 14": lambda state, path: {
        **state,
        "transformer.wpe.weight": state["transformer.wpe.weight"][:14],
    },
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_file_that_is_no_checkpoint_changes_nothing(torch, make_peer, tmp_path, cause):
    torch.save(FAULTS[cause](make_peer().state_dict(), tmp_path), tmp_path / "model.pt")
    with pytest.raises(arith_jax.InputError) as refusal:
        arith_jax.import_model(tmp_path / "model.pt", tmp_path / "run")
    assert cause in str(refusal.value).replace(str(tmp_path), "")
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt"]
