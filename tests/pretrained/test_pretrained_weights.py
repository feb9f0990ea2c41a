"""Pretrained families against transformers."""

import functools
import json
import shutil

import jax
import numpy as np
import pytest
from flax import traverse_util

from arith_jax import train_run
from arith_jax.inference.inspection import forced_logits
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.feeds import FixedSet
from arith_jax.training.state import Optimizer
from arith_jax.training.train import pretrained_params
from tests.helpers import experiment_with, hub, slow
from tests.tiny_models import on_model, some_problems, tiny_tokenizer

TOKENS = 12


@pytest.fixture(scope="module")
def transformers(torch):
    import transformers

    return transformers


def real(row):
    return row[row >= 0].tolist()


def compare(torch, experiment, their_logits, their_greedy=None, offset=1e-3):
    """On problems of several lengths, which share one padded batch on our side.

    `offset` bounds what one position's logits have in common, which moves no probability.
    """
    params, problems = pretrained_params(experiment), some_problems(experiment.task, 3)
    prompts, targets, _ = experiment.codec.encode(problems)
    forced = functools.partial(forced_logits, experiment.model(training_tokens=1))
    with jax.default_matmul_precision("highest"):
        logits_VxTxB = np.asarray(jax.jit(forced)(params, prompts.T, targets.T))
    outputs = Predictor.of(experiment, params).outputs(prompts, TOKENS)
    with torch.inference_mode():
        for index, (prompt, target, output) in enumerate(
            zip(prompts, targets, outputs, strict=True)
        ):
            prompt, target, output = map(real, (prompt, target, output))
            theirs = their_logits(prompt, target[:-1]).numpy()
            errors = logits_VxTxB[:, : len(target), index].T - theirs
            assert abs(errors).max() <= offset
            assert abs(errors - errors.mean(axis=1, keepdims=True)).max() <= 1e-3
            if their_greedy:
                assert output == their_greedy(prompt)
            else:
                assert output == their_logits(prompt, output[:-1]).argmax(-1).tolist()
    assert len({tuple(row) for row in outputs.tolist()}) > 1


def compare_t5(torch, peer, experiment):
    def logits(prompt, written):
        decoder = torch.tensor([[peer.config.decoder_start_token_id, *written]])
        return peer(torch.tensor([prompt[:-1]]), decoder_input_ids=decoder).logits[0]

    def greedy(prompt):
        return peer.generate(torch.tensor([prompt[:-1]]), max_new_tokens=TOKENS)[0, 1:].tolist()

    compare(torch, experiment, logits, greedy)


@hub
@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", "google-t5/t5-base", "google/flan-t5-small"]
)
def test_t5_gives_the_logits_and_greedy_text_of_transformers(torch, transformers, name):
    peer = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    compare_t5(torch, peer, experiment_with(on_model(name, "reverse")))


@hub
@pytest.mark.parametrize("name", ["openai-community/gpt2", "distilbert/distilgpt2"])
def test_gpt2_gives_the_logits_and_greedy_text_of_transformers(torch, transformers, name):
    peer = transformers.GPT2LMHeadModel.from_pretrained(name).eval()
    ends = [50256, 198, 628, 44320]  # The end of a text, and the three that begin a new line.

    def logits(prompt, written):
        return peer(torch.tensor([prompt + written])).logits[0, len(prompt) - 1 :]

    def greedy(prompt):
        text = peer.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, eos_token_id=ends)
        return text[0, len(prompt) :].tolist()

    # Its logits share a term of 100 or more, on which PyTorch's float32 is 8e-4 off its float64.
    compare(torch, experiment_with(on_model(name, few_shot=True, steps=0)), logits, greedy, 4e-3)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_examples_that_are_read_once_give_gpt2s_own_text(
    torch, transformers, tmp_path, monkeypatch, platform
):
    tokenizer = tiny_tokenizer()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.GPT2Config(vocab_size=tokenizer.get_vocab_size(), **sizes)
    peer = shaken(torch, transformers.GPT2LMHeadModel(config))
    peer.save_pretrained(tmp_path)
    monkeypatch.setattr(backend, "platform", lambda: platform)  # It picks the kernel.
    experiment = experiment_with(on_model(tmp_path, few_shot=True, steps=0))
    problems = some_problems(experiment.task, 4)
    completions = Predictor.of(experiment, pretrained_params(experiment)).complete(problems)
    prompts, targets, _ = experiment.codec.encode(problems)
    for prompt, target, done in zip(prompts, targets, completions, strict=True):
        budget = experiment.format.budget(len(real(target)))
        text = peer.generate(torch.tensor([real(prompt)]), max_new_tokens=budget)
        assert done.output == experiment.codec.read(text[0, -budget:].numpy())
    assert len({done.output for done in completions}) > 1


def shaken(torch, peer):
    """Norms and biases start at values that would hide a wrong map."""
    torch.manual_seed(0)
    with torch.no_grad():
        for weights in peer.parameters():
            weights += 0.2 * torch.randn_like(weights)
    return peer.eval()


def tiny_deberta(transformers):
    tokenizer = tiny_tokenizer()
    config = transformers.DebertaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=24,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=40,
        max_position_embeddings=8,  # Distances go beyond it.
        relative_attention=True,
        position_biased_input=False,
        pos_att_type="c2p|p2c",
    )
    return tokenizer, config


@pytest.mark.parametrize("layout", ["saved by transformers", "pickled, with the authors' names"])
def test_deberta_equals_transformers_under_the_same_mask(torch, transformers, tmp_path, layout):
    tokenizer, config = tiny_deberta(transformers)
    peer = shaken(torch, transformers.DebertaForMaskedLM(config))
    if layout == "saved by transformers":
        peer.save_pretrained(tmp_path)
        tokenizer.save(str(tmp_path / "tokenizer.json"))
    else:
        state = {
            name.replace(".transform", "").replace("cls.predictions", "lm_predictions.lm_head"): x
            for name, x in peer.state_dict().items()
        }
        torch.save(state, tmp_path / "pytorch_model.bin")
        (tmp_path / "config.json").write_text(
            json.dumps(config.to_dict() | {"pos_att_type": "c2p|p2c"})
        )
        tokenizer.save_model(str(tmp_path))

    def logits(prompt, written):
        ids = torch.tensor([prompt + written])
        mask = torch.ones(ids.shape[1], ids.shape[1]).tril()
        mask[:, : len(prompt) - 1] = 1
        states = peer.deberta.encoder(peer.deberta.embeddings(ids), mask[None]).last_hidden_state
        return peer.cls(states)[0, len(prompt) - 1 :]

    compare(torch, experiment_with(on_model(tmp_path)), logits)


@slow
def test_deberta_learns_to_generate(torch, transformers, tmp_path):
    tokenizer, config = tiny_deberta(transformers)
    torch.manual_seed(0)
    transformers.DebertaForMaskedLM(config).save_pretrained(tmp_path)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    recipe = {"steps": 400, "batch_size": 8, "model.dropout": 0.0, "optimizer.learning_rate": 3e-3}
    recipe |= {"data.train_size": 8, "optimizer.warmup_steps": 50}
    result = train_run("equivalence_add", tmp_path / "run", on_model(tmp_path) | recipe)
    assert result["train_accuracy"] == 1


def tiny_t5(torch, transformers, folder, **more):
    tokenizer = tiny_tokenizer()
    sizes = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_heads": 2}
    config = transformers.T5Config(
        vocab_size=tokenizer.get_vocab_size(), decoder_start_token_id=0, **sizes, **more
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return shaken(torch, transformers.T5ForConditionalGeneration(config))


def test_a_t5_that_was_saved_in_bfloat16_shards(torch, transformers, tmp_path):
    peer = tiny_t5(
        torch, transformers, tmp_path, feed_forward_proj="gated-gelu", tie_word_embeddings=False
    )
    peer.shared.weight.data *= 0.1  # Or it would only repeat its last token.
    peer.bfloat16().save_pretrained(tmp_path, max_shard_size="10KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    compare_t5(torch, peer.float(), experiment_with(on_model(tmp_path)))


def test_fine_tuning_takes_pytorchs_steps(torch, transformers, tmp_path):
    peer = tiny_t5(torch, transformers, tmp_path)
    peer.save_pretrained(tmp_path)
    recipe = {"batch_size": 3, "data.train_size": 1, "model.dropout": 0.0}
    recipe |= {"optimizer.learning_rate": 1e-2, "optimizer.clip_norm": 0.5}
    experiment = experiment_with(on_model(tmp_path) | recipe)
    examples = experiment.codec.encode(experiment.data.splits.train)
    optimizer = Optimizer(experiment)
    dispatcher = Dispatcher(
        optimizer, [experiment], [FixedSet(examples, experiment.config.batch_size)]
    )
    placed = dispatcher.place([optimizer.first_state(experiment, pretrained_params(experiment))])
    (ours,) = dispatcher.fetch(dispatcher.advance(placed, [0], 4)[0])

    named = dict(peer.named_parameters())
    spared = {k for k in named if any(x in k for x in ("shared", "layer_norm", "relative"))}
    groups = [
        {"params": [x for k, x in named.items() if (k in spared) == free], "weight_decay": decay}
        for free, decay in ((True, 0.0), (False, 0.1))
    ]
    optimizer = torch.optim.AdamW(groups, 1e-2, (0.9, 0.95))
    prompt, target = (torch.tensor(x.copy()).long() for x in examples[:2])
    for _ in range(4):
        optimizer.zero_grad()
        loss = peer(prompt[:, :-1], labels=target).loss
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(named.values(), 0.5) > 0.5
        optimizer.step()
    assert ours.loss == pytest.approx(loss.item(), rel=1e-3)
    tensors = {name: x.numpy() for name, x in peer.state_dict().items()}
    for name, weights in traverse_util.flatten_dict(ours.params, sep="/").items():
        theirs = experiment.checkpoint.family.weight(name, tensors)
        np.testing.assert_allclose(weights, theirs, 0, 1e-3, err_msg=name)


def test_offline_mode_opens_a_model_that_was_downloaded_whole(tiny_gpt2, tmp_path, monkeypatch):
    """`hf download` leaves no record of the files that a model lacks."""
    from huggingface_hub import constants

    from arith_jax.pretrained.checkpoint import read_tokenizer
    from arith_jax.pretrained.hub import Source
    from tests.tiny_models import tiny_tokenizer

    repository, commit = tmp_path / "models--made--up", "a" * 40
    folder = shutil.copytree(tiny_gpt2, repository / "snapshots" / commit)
    (folder / "tokenizer.json").unlink()
    tiny_tokenizer().save_model(str(folder))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_tokenizer(Source("made/up", None).pinned()).token_to_id("Ġ1")
