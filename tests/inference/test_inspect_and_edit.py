"""`Run.inspect` and `Run.edited`, against PyTorch's hooks and against free generation."""

import jax.numpy as jnp
import numpy as np
import pytest

import arith_jax
from tests.helpers import COPY, TINY, slow, snapshot, stored_run
from tests.tiny_models import on_model

HEAD = "block_1/attention/heads"


@pytest.fixture(scope="module")
def pair(authors, tmp_path_factory):
    """The half-trained adder, whose answers any change moves, and the same in PyTorch."""
    from benchmarks.torch_peer import Peer

    path = authors / "model_14.pt"
    return arith_jax.import_model(path, tmp_path_factory.mktemp("run")), Peer.load_nano(path)


def test_activations_equal_pytorchs(pair, torch):
    (run, peer), theirs = pair, {}
    found, block = run.inspect("349+705", "1349+2705"), peer.transformer.h[1]
    inputs = {
        "block_1/resid_pre": block.ln_1,
        HEAD: block.attn.c_proj,
        "block_1/resid_mid": block.ln_2,
        "block_1/mlp_hidden": block.mlp["c_proj"],
        "block_2/resid_post": peer.transformer.ln_f,
    }
    handles = [
        module.register_forward_pre_hook(lambda _, x, name=name: theirs.update({name: x[0]}))
        for name, module in inputs.items()
    ]
    with torch.no_grad():
        logits = peer(torch.tensor(np.array(found.tokens, int)), last=15)
        queries, keys, _ = block.attn.c_attn(block.ln_1(theirs["block_1/resid_pre"])).split(48, -1)
    for handle in handles:
        handle.remove()

    assert "".join(found.tokens[1][:10]) == "0134902705"
    assert found.activations[HEAD].shape == (2, 15, 3, 16)
    np.testing.assert_allclose(found.logits, logits, atol=1e-4)
    for name, x in theirs.items():
        np.testing.assert_allclose(found.activations[name].reshape(x.shape), x, atol=1e-4)
    scores = torch.einsum("bqhe,bkhe->bhqk", *(x.view(2, 15, 3, 16) for x in (queries, keys))) / 4
    pattern = (scores + torch.full((15, 15), -torch.inf).triu(1)).softmax(-1)
    np.testing.assert_allclose(found.attention["block_1/attention/pattern"], pattern, atol=1e-5)


@slow
@pytest.mark.parametrize("kind", ["ablation", "patching"])
def test_an_edit_on_the_fast_lattice_equals_a_pytorch_hook(pair, torch, tmp_path, kind):
    (run, peer), block = pair, pair[1].transformer.h[1]
    donor = run.inspect("999+111").activations["block_1/resid_pre"][0, 8]

    def ablate(module, x):
        return x[0].index_fill(-1, torch.arange(16, 32), 0)

    def patch(module, x):
        return x[0].index_copy(
            1, torch.tensor([8]), torch.tensor(donor).expand(len(x[0]), 1, -1)
        ), *x[1:]

    edits, module, hook = {
        "ablation": ({HEAD: lambda x: x.at[:, :, 1].set(0)}, block.attn.c_proj, ablate),
        "patching": (
            {
                "block_1/resid_pre": lambda x, positions: jnp.where(
                    positions[..., None] == 8, donor, x
                )
            },
            block,
            patch,
        ),
    }[kind]
    a, b = range(120, 150), range(330, 370)
    pairs = torch.cartesian_prod(torch.tensor(a), torch.tensor(b)).T
    plain = peer.answer(*pairs, cached=False).numpy()
    with module.register_forward_pre_hook(hook):
        expected = peer.answer(*pairs, cached=False).numpy()

    edited = run.edited(activations=edits)
    assert edited.score_lattice(a, b, save=tmp_path / "x.npy").edits == list(edits)
    assert (np.load(tmp_path / "x.npy").ravel() != expected).mean() <= 0.002
    assert (plain != expected).mean() > 0.2
    assert edited.ask("120+330") == [str(expected[0])]


@slow
def test_an_edited_model_keeps_its_results_apart(workdir):
    run = arith_jax.load_run(workdir)
    window = range(20), range(20)
    original, _ = run.score_lattice(*window), run.score_lengths([2], examples=20)
    before = snapshot(workdir)
    params = run.params
    params["head"]["kernel"] *= 0
    assert run.params["head"]["kernel"].any()
    for edited in (run.edited(params=params), run.edited({"final": jnp.zeros_like})):
        result = edited.score_lattice(*window)
        assert (result.reused_pairs, result.correct) == (0, 1)  # It answers 0 to all.
        assert edited.score_lengths([2], examples=20)["accuracy"] == {"2": 0}
    assert before.items() <= snapshot(workdir).items()
    assert run.score_lattice(*window).correct == original.correct > 1


MODELS = {
    "encoder_decoder": {"model.architecture": "encoder_decoder"},
    "windowed": {"model.position": "rope", "model.window": 4},
}


@slow
@pytest.mark.parametrize("keys", MODELS.values(), ids=MODELS)
def test_edited_logits_give_the_edited_output_whatever_the_padding(tmp_path, keys):
    def skip_one(x, key_positions):
        return x * (key_positions != 1)[:, None, None] + 0.05

    plain = stored_run(tmp_path, COPY | TINY | keys)
    run = plain.edited({"block_0/attention/pattern": skip_one}).edited({HEAD: lambda x: -x})
    problems = "1 2", "3 4 5 6 7"
    together, alone = run.inspect(*problems), run.inspect(problems[0])
    for labels, logits in zip(together.tokens, together.logits, strict=True):
        first, last = labels.index("result:"), max(i for i, x in enumerate(labels) if x)
        chosen = [together.vocabulary[x] for x in logits.argmax(-1)]
        assert labels[first + 1 : last + 1] == chosen[first:last]
    real = [bool(x) for x in together.tokens[0]]
    np.testing.assert_allclose(together.logits[0, real], alone.logits[0], atol=1e-4)
    assert not together.activations[HEAD][0, np.logical_not(real)].any()
    assert plain.inspect(*problems).tokens != together.tokens
    if together.encoder_tokens:
        assert together.encoder_tokens[0] == ["", "", "", "copy:", "1", "2", "result:"]
        assert together.attention["block_0/cross/pattern"].shape[2:] == (len(real), 7)


@slow
def test_a_pretrained_model_can_be_inspected(tiny_gpt2, tmp_path):
    arith_jax.train_run("equivalence_add", tmp_path, on_model(tiny_gpt2, steps=0))
    found = arith_jax.load_run(tmp_path).inspect("1 2")
    assert "Ġ1" in found.tokens[0]
    assert found.vocabulary[found.logits[0, -2].argmax()] == found.tokens[0][-1]


BAD_EDITS = {
    "This model has: block_0/resid_pre, block_0/attention/keys": {"activations": {"x": abs}},
    "gives the shape": {"activations": {"final": lambda x: x[..., :3]}},
    "must be a function": {"activations": {"final": 0}},
    "must use jax.numpy": {"activations": {"final": lambda x: np.asarray(x)}},
    "add the argument `positions`": {"activations": {"final": lambda x: x.at[:, 3].set(0)}},
    "a token's index": {"activations": {"final": lambda x: x.at[:, -1].set(0)}},
    "or on other tokens": {"activations": {"final": lambda x: 0 * x + x[-1:]}},
    "on other tokens": {"activations": {"final": lambda x: x - x.mean(0)}},
    "key_positions": {"activations": {"block_0/attention/pattern": lambda x: x.at[..., 1].set(0)}},
    "have the shape": {"params": {"head/kernel": np.zeros(3)}},
    "Unknown weights": {"params": {"head": {"bias": np.zeros(3)}}},
}


@pytest.mark.parametrize("cause", BAD_EDITS)
def test_a_bad_edit_is_refused_at_once(trained, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        arith_jax.load_run(trained[0]).edited(**BAD_EDITS[cause])
