"""Declares every config key once, with its default, its allowed values and its meaning.

The reference in docs/configuration.md and `--help` are made from these declarations.

A stored run is read over these defaults. So a new key's default keeps the behaviour that there was
before it. `changed_defaults.py` has the way to change a default that is wrong.
"""

import dataclasses
import math
from typing import Any

from arith_jax.config.key import (
    OFF,
    ON,
    PROPER_SHARE,
    Key,
    Topic,
    below_one,
    not_negative,
    one_of,
    positive,
    share,
    text,
    whole,
)

MAX_SAMPLED_PAIRS = 10**7
MAX_SYMBOLS = 10_000
MAX_EXAMPLES = 10**6
MAX_BLOCKS = 256
UNTUNED, HELD_OUT, TUNING = "off", "held_out", "tuning"
"""The values of `validation.mode`: a run has no validation problems; or keeps them out of its
training and tests; or does so and is scored on them in place of any test."""
SIZES: dict[str, dict[str, int]] = {
    "nano": {"layers": 3, "heads": 3, "width": 48},
    "micro": {"layers": 4, "heads": 4, "width": 128},
    "mini": {"layers": 6, "heads": 6, "width": 192},
}


def _is_canon(letters: str) -> bool:
    return letters == "".join(x for x in "ABCD" if x in letters)


def _field(key: Key) -> Any:
    return dataclasses.field(default=key.default, metadata={"key": key})


@dataclasses.dataclass(frozen=True, kw_only=True)
class StyleKeys:
    """Declares the keys under `model` that layers read as `shape.style.NAME`."""

    context: int | None = _field(
        whole(None, 2, 2**20).about(
            Topic.POSITIONS,
            """The number of learned vectors in the scheme `absolute`, and so the longest text in
            tokens. By default, it is that of the longest text which the format allows.""",
        )
    )
    rope_base: float = _field(
        Key(10_000.0, float, lambda x: 1 < x < math.inf, "above 1").about(
            Topic.POSITIONS,
            """The base of the wavelengths in the scheme `rope`. A lower base turns the slowest
            features faster, so that short texts use them too.""",
        )
    )
    offset_margin: int = _field(
        whole(0, 0, 2**10).about(
            Topic.POSITIONS,
            """The number of spare ids at each end of the table of `coupled` or `abacus`, which only
            training reads. Training shifts the ids by [a random offset](positions.md#ids), which
            seldom reaches the ends. With a margin, tests avoid those rows.""",
        )
    )
    test_offset_share: float | None = _field(
        Key(None, float, lambda x: 0 <= x <= 1, "from 0 to 1").about(
            Topic.POSITIONS,
            """The share of training examples to which `coupled` and `abacus` give [the offset that
            tests use](positions.md#ids), in place of a random one. Left unset, a new run gets 0.1,
            so that the tests' ids are well trained. The schemes' papers and runs of earlier
            releases have 0.""",
        )
    )
    stick_breaking: str | None = _field(
        Key(None, str, choices=("remainder", "with_self")).about(
            Topic.POSITIONS,
            """The variant of the scheme `stick_breaking`. Left unset, a new run gets its authors'
            `remainder`: the earlier tokens take their shares of the attention first, and the token
            itself gets what is left. Under `with_self`, which runs of earlier releases have, a
            token takes its share first, and what is left is lost.""",
        )
    )
    norm: str = _field(
        one_of("layer", "rms", "none").about(
            Topic.BLOCK,
            """The kind of normalisation: `layer` for LayerNorm, `rms` for RMSNorm, or `none`.""",
        )
    )
    norm_epsilon: float = _field(
        positive(1e-5).about(
            Topic.BLOCK,
            """The small number that each norm adds to the mean square before it takes the root.""",
        )
    )
    norm_position: str = _field(
        one_of("before", "after", "both").about(
            Topic.BLOCK,
            """Where the norms stand around an attention or MLP f. With `before`, a branch computes
            x + f(norm(x)). With `after`, it computes norm(x + f(x)), and with `both`, norm(x +
            f(norm(x))). One more norm always precedes the output layer.""",
        )
    )
    qk_norm: bool = _field(
        OFF.about(
            Topic.BLOCK,
            """If true, an RMSNorm acts on each head's queries and keys before any rotation, as in
            Qwen3.""",
        )
    )
    activation: str = _field(
        one_of("gelu", "exact_gelu", "relu", "geglu", "swiglu").about(
            Topic.BLOCK,
            """The MLP's activation function. `gelu` is the tanh form of GELU that GPT-2 uses, and
            `exact_gelu` uses the error function. `geglu` and `swiglu` are gated, which adds a
            second projection.""",
        )
    )
    head_width: int | None = _field(
        whole(None, 1, 4_096).about(
            Topic.SIZE,
            """The number of features in each attention head. By default, it is the width divided by
            the number of heads.""",
        )
    )
    mlp_width: int | None = _field(
        whole(None, 1, 2**17).about(
            Topic.SIZE,
            """The number of hidden units in each MLP. By default, it is four times the width, gated
            or not.""",
        )
    )
    biases: bool = _field(
        ON.about(
            Topic.BLOCK,
            """If true, linear layers and LayerNorms have biases. The output layer never has
            one.""",
        )
    )
    tied_head: bool = _field(
        OFF.about(
            Topic.BLOCK,
            """If true, the token embeddings also serve as the output layer, which then has no
            weights of its own.""",
        )
    )
    embedding_std: float = _field(
        positive(0.02).about(
            Topic.STARTING,
            """The standard deviation of the initial embeddings, of tokens and of positions
            alike.""",
        )
    )
    init_std: float = _field(
        positive(0.02).about(
            Topic.STARTING,
            """The standard deviation of the initial weights of linear layers. As in GPT-2, it is
            divided by √(2 · layers · loops) for the layers that write to the residual stream.""",
        )
    )
    canon: str = _field(
        Key("", str, _is_canon, "some of the letters ABCD, in that order").about(
            Topic.BLOCK,
            """Any of the letters `ABCD`, in that order. Each adds a [Canon
            layer](configuration.md#canon-layers), a short causal convolution, at one place in every
            block.""",
        )
    )
    loops: int = _field(
        whole(1, 1, MAX_BLOCKS).about(
            Topic.BLOCK,
            """How many times the stack of layers is applied, with the same weights each time.
            Layers times loops may be at most 256.""",
        )
    )
    input_injection: bool = _field(
        OFF.about(
            Topic.BLOCK,
            """If true, the embedded input is added to the residual stream again at the start of
            each later loop. It needs `model.loops` above 1.""",
        )
    )
    random_loops: float = _field(
        Key(0.0, float, lambda x: 0 <= x <= 1, "from 0 to 1").about(
            Topic.BLOCK,
            """The share of training examples that stop after a uniformly random number of loops.
            Tests always use all loops. It needs `model.loops` above 1.""",
        )
    )


STYLE_KEYS: dict[str, Key] = {x.name: x.metadata["key"] for x in dataclasses.fields(StyleKeys)}

KEYS: dict[str, Key] = {
    "task": text("add").about(
        Topic.PROBLEMS,
        """Names what the model is asked, such as `add`, `copy` or `parity`. [The page on
        tasks](tasks.md) lists the built-in ones and their options. A task of [your
        own](extending.md) is named as `module:Class`.""",
    ),
    "seed": whole(0, 0).about(
        Topic.TRAINING,
        """The random seed. It draws the train and test splits, the initial weights, the batches and
        the dropout masks. Runs that differ only in their seed are averaged in a report.""",
    ),
    "steps": whole(5_000, 0).about(
        Topic.TRAINING,
        """The number of optimizer steps. With 0, the untrained model is stored. Under a constant
        schedule, running the same command with more steps [continues the
        run](experiments.md#continuing-a-run).""",
    ),
    "batch_size": whole(64, 1, 2**20).about(
        Topic.TRAINING,
        """The number of examples in each step, over all devices together. They are drawn from the
        train split with replacement. The number need not divide among the devices.""",
    ),
    "loss": text("cross_entropy").about(
        Topic.TRAINING,
        """The training loss. The default is the cross-entropy of the tokens that the model writes,
        so the prompt carries no loss. A loss of [your own](extending.md#a-loss) is named as
        `module:function`.""",
    ),
    "checkpoint_every": whole(1_000, 1).about(
        Topic.WATCHING,
        """The number of steps between checkpoints. The first and the last step are saved too, and
        all checkpoints are kept.""",
    ),
    "eval_every": whole(500, 1).about(
        Topic.WATCHING,
        """The number of steps between measurements in training. Each measurement adds [a
        row](experiments.md#watching) to `metrics.jsonl` and to TensorBoard.""",
    ),
    "evals_per_decade": whole(0, 0, 1_000).about(
        Topic.WATCHING,
        """If above 0, measurements in training are spaced evenly on a logarithmic axis, with this
        many for each factor of ten in the step. It then replaces `eval_every`, which suits
        grokking.""",
    ),
    "eval_examples": whole(1_000, 1).about(
        Topic.WATCHING,
        """How many problems of each split are scored for one measurement in training. The final
        result scores the whole splits.""",
    ),
    "init_from": text().about(
        Topic.STARTING,
        """The directory of another run, whose weights this run [starts
        from](experiments.md#continuing-a-run). The optimizer starts afresh, and the layers, heads
        and width must be the same.""",
    ),
    "init_step": whole(None, 0).about(
        Topic.STARTING,
        """The step of the checkpoint that `init_from` takes. By default, that is the newest
        checkpoint.""",
    ),
    "lattice_sample": whole(0, 0, MAX_SAMPLED_PAIRS).about(
        Topic.TESTING,
        """If above 0, training ends by scoring this many random pairs of operands with up to
        `data.ood_digits` digits, as [`eval lattice --sample`](scoring.md#the-lattice) does. The
        limit is 10⁷ pairs.""",
    ),
    "few_shot": OFF.about(
        Topic.ELSEWHERE,
        """If true, nothing is trained. Instead, [every prompt](pretrained.md#few-shot-prompts)
        starts with the problems of the train split and their solutions. It goes with a pretrained
        or served model, and `steps` must be 0.""",
    ),
    "pretrained.name": text(None).about(
        Topic.ELSEWHERE,
        """A Hugging Face model id or a local folder, from which a [pretrained T5, GPT-2 or
        DeBERTa](pretrained.md) is loaded. That model brings its own shape, so of the keys under
        `model` only `dropout`, `dtype`, `window` and `remat` apply.""",
    ),
    "pretrained.revision": text(None).about(
        Topic.ELSEWHERE,
        """The branch, tag or commit of `pretrained.name` on the hub.""",
    ),
    "pretrained.single_tokens": OFF.about(
        Topic.ELSEWHERE,
        """If true, each symbol that the pretrained tokenizer would split into several subwords gets
        a new token of its own.""",
    ),
    "endpoint.url": text(None).about(
        Topic.ELSEWHERE,
        """The base URL of an [OpenAI-compatible server](pretrained.md#endpoints), such as
        `http://127.0.0.1:8000/v1`. The run then sends its problems there, and has no weights of its
        own.""",
    ),
    "endpoint.model": text(None).about(
        Topic.ELSEWHERE,
        """The name under which the server at `endpoint.url` knows the model.""",
    ),
    "endpoint.api": one_of("chat", "completions").about(
        Topic.ELSEWHERE,
        """Which of the server's interfaces is used. With `chat`, the worked examples are turns of a
        dialogue. With `completions`, they are one plain text.""",
    ),
    "endpoint.spare_tokens": whole(0, 0, 10**6).about(
        Topic.ELSEWHERE,
        """A number of tokens that is added to each request's `max_tokens`. A reasoning model needs
        this room to think before it answers.""",
    ),
    "endpoint.drop": text().about(
        Topic.ELSEWHERE,
        """Request parameters that are not sent, for a server that refuses them. It lists any of
        `temperature`, `stop` and `max_tokens`, between commas.""",
    ),
    "endpoint.rename": text().about(
        Topic.ELSEWHERE,
        """Other names for request parameters, for a server that needs them, as in
        `max_tokens=max_completion_tokens`.""",
    ),
    "endpoint.extra_body": text().about(
        Topic.ELSEWHERE,
        """A JSON object whose fields are added to each request.""",
    ),
    "data.digits": whole(3, 1, 1_000).about(
        Topic.PROBLEMS,
        """The training length: the train and test splits have operands of up to this many symbols.
        The limit is 1,000.""",
    ),
    "data.ood_digits": whole(4, 0, 1_000).about(
        Topic.PROBLEMS,
        """The length of every operand in the out-of-distribution (OOD) split, which is scored
        beside the test split. With 0 there is no such split.""",
    ),
    "data.train_size": whole(10_000, 1, 10**7).about(
        Topic.PROBLEMS,
        """The number of problems in the train split, at most 10⁷. No problem occurs twice, so a
        small task may have too few.""",
    ),
    "data.test_size": whole(10_000, 1, 10**7).about(
        Topic.PROBLEMS,
        """The number of problems in the test split, and also in the OOD split. None of them occurs
        in training.""",
    ),
    "data.sampling": one_of("uniform", "lengths").about(
        Topic.PROBLEMS,
        """How problems are drawn. With `uniform`, every problem of up to `data.digits` is equally
        likely, so short ones are rare: nine decimal operands in ten have the full length. With
        `lengths`, each operand draws its length first, so short problems are common.""",
    ),
    "data.alpha": share(0.1).about(
        Topic.PROBLEMS,
        """The repetition level alpha of the splits: for decimal digits, the chance that a digit
        repeats the one before it. With any set of symbols, 0.1 is uniform and 1 always repeats. It
        needs `data.sampling=lengths`.""",
    ),
    "data.carry_share": share(0.0).about(
        Topic.PROBLEMS,
        """The share of sums that are drawn to pass a carry through many columns, or of products
        that are drawn with many 8s and 9s. Random operands seldom do either. It needs
        `data.sampling=lengths`.""",
    ),
    "data.zero_digits": text().about(
        Topic.PROBLEMS,
        """Places whose digit is always 0 in the train and test splits, as powers of ten between
        commas: `0` is the units and `1` the tens. The OOD split then has the training length, and
        never a 0 in those places.""",
    ),
    "data.only_lengths": text().about(
        Topic.PROBLEMS,
        """The only operand lengths that occur in the train and test splits, between commas. For
        example, `1,3` leaves out the operands of two digits.""",
    ),
    "data.b_digits": whole(None, 1, 1_000).about(
        Topic.PROBLEMS,
        """The training length of the second operand, if it should differ from `data.digits`.""",
    ),
    "data.train_fraction": PROPER_SHARE.about(
        Topic.PROBLEMS,
        """Lists every problem that there is, and gives this share to the train split and the rest
        to the test split, as [grokking experiments](experiments.md#grokking) do. It replaces the
        sizes of those two splits, and takes tasks of up to 250,000 problems.""",
    ),
    "data.fresh": OFF.about(
        Topic.FEEDING,
        """If true, every step draws [new problems](experiments.md#fresh-data) in place of a fixed
        train split. Those of the test and OOD splits are never drawn.""",
    ),
    "data.curriculum": text().about(
        Topic.FEEDING,
        """Starts training on short problems, in stages of the form LENGTH:UNTIL_STEP. For example,
        `2:500,4:1500` allows lengths up to 2 until step 500, up to 4 until step 1,500, and then
        all.""",
    ),
    "data.sparse_steps": whole(0, 0).about(
        Topic.FEEDING,
        """For this many steps at the start, problems with many zeros are drawn more often: each
        digit that is 0 or missing triples a problem's odds. That helps a model to start learning
        multiplication.""",
    ),
    "data.priming_size": whole(0, 0, MAX_EXAMPLES).about(
        Topic.FEEDING,
        """The number of longer problems that are mixed into training, which is called
        [priming](experiments.md#continuing-a-run). None of them is in the OOD split.""",
    ),
    "data.priming_digits": whole(None, 2, 1_000).about(
        Topic.FEEDING,
        """The length of the priming problems. By default, it is `data.ood_digits`.""",
    ),
    "data.priming_share": PROPER_SHARE.about(
        Topic.FEEDING,
        """The share of each batch that is drawn from the priming problems. By default, each is as
        likely as a problem of the train split.""",
    ),
    "data.bucket_lengths": OFF.about(
        Topic.FEEDING,
        """If true, each batch holds problems of about one length, and is cut to the smallest of
        four sizes that holds them. Steps are then faster on short problems, but four programs are
        compiled in place of one.""",
    ),
    "data.train_file": text().about(
        Topic.FILES,
        """A [file of problems](problem-files.md#training-from-files) that takes the place of the
        train split. No problem in it may be longer than `data.digits`.""",
    ),
    "data.test_file": text().about(
        Topic.FILES,
        """A file of problems that takes the place of the test split. Problems that also occur in
        training are left out of the test.""",
    ),
    "data.labels": one_of("true", "given").about(
        Topic.FILES,
        """Which answers training uses. With `true`, they are computed, and a wrong answer in
        `data.train_file` is an error. With `given`, the file's answers are [taken as they
        are](problem-files.md#labels-of-your-own), right or wrong.""",
    ),
    "data.skip_bad_lines": OFF.about(
        Topic.FILES,
        """If true, a line of a problem file that cannot be read, or that states a wrong answer, is
        counted and skipped. Otherwise such a line stops the command.""",
    ),
    "data.units_first": one_of("", "answer", "all").about(
        Topic.FILES,
        """Says that the problem files write numbers backwards, with the units first. It is `answer`
        if only the answers are written so, and `all` if the operands are too.""",
    ),
    "data.columns": text().about(
        Topic.FILES,
        """Names the columns of a problem file whose header is not recognised, as in
        `a=lhs,b=rhs,answer=gold,ignore=note`.""",
    ),
    "data.pattern": text().about(
        Topic.FILES,
        """Gives the wording of each line of a problem file whose form is not recognised, as in
        `{a}+{b} _{answer}`. [The page on files](problem-files.md#what-is-read) has the fields.""",
    ),
    "data.tfds_dir": text().about(
        Topic.FILES,
        """A directory in which the splits are kept as a [TensorFlow
        Dataset](problem-files.md#tensorflow-datasets). Training reads them from there, and gives
        the same run as without it.""",
    ),
    "early_stop.enabled": OFF.about(
        Topic.STOPPING,
        """If true, training ends at the first measurement that passes both `early_stop.accuracy`
        and `early_stop.invariance`.""",
    ),
    "early_stop.accuracy": share(0.99).about(
        Topic.STOPPING,
        """The exact match that the model must reach on problems in the training range, as a share
        from 0 to 1.""",
    ),
    "early_stop.invariance": share(0.99).about(
        Topic.STOPPING,
        """The share of longer problems that must get the same answer as their [shorter
        equivalent](configuration.md#the-early-stop), as 1349 + 5 and 349 + 5 should. A threshold of
        0 lets the accuracy alone decide.""",
    ),
    "early_stop.examples": whole(1_000, 1, MAX_EXAMPLES).about(
        Topic.STOPPING,
        """The number of problems on which each of the early stop's two measures is taken.""",
    ),
    "rounds.every": whole(0, 0).about(
        Topic.ROUNDS,
        """The number of steps in each round of [self-training](self-training.md), in which the
        model labels new problems and trains on them. With 0 there are no rounds.""",
    ),
    "rounds.first_step": whole(0, 0).about(
        Topic.ROUNDS,
        """The number of steps on true labels alone, before the first round begins.""",
    ),
    "rounds.growth": Key(
        1.0, float, lambda x: 0 <= x <= MAX_SYMBOLS, f"from 0 to {MAX_SYMBOLS:,}"
    ).about(
        Topic.ROUNDS,
        """By how many symbols each round's problems are longer than the last round's. It may be a
        fraction. With 0, the problems keep the training lengths.""",
    ),
    "rounds.problems": whole(1_000, 1, MAX_EXAMPLES).about(
        Topic.ROUNDS,
        """How many problems each round draws. Repeats are then left out, and so are problems that
        are held back for tests.""",
    ),
    "rounds.samples": whole(1, 1).about(
        Topic.ROUNDS,
        """How many outputs the model writes for each problem of a round.""",
    ),
    "rounds.temperature": not_negative(0.0).about(
        Topic.ROUNDS,
        """The temperature at which a round's outputs are sampled. At 0 they are greedy.""",
    ),
    "rounds.filter": text("length").about(
        Topic.ROUNDS,
        """Chooses the outputs that are trained on. It is `length`, `vote`, `correct`, `none` or a
        function of your own, as [the list of filters](self-training.md#filters) explains.""",
    ),
    "rounds.agreement": share(0.8).about(
        Topic.ROUNDS,
        """The share of a problem's samples that must give the same answer for the filter `vote` to
        keep that answer.""",
    ),
    "rounds.labels": one_of("model", "true").about(
        Topic.ROUNDS,
        """Whose answers a round trains on. The default is the model's own, and `true` uses the true
        answers, as a control.""",
    ),
    "rounds.new_share": share(0.5).about(
        Topic.ROUNDS,
        """The share of each batch that comes from the newest round. The rest comes from the earlier
        rounds and the true labels.""",
    ),
    "rounds.held_back": Key(None, str, choices=("sha256", "crc32")).about(
        Topic.ROUNDS,
        """One eighth of all problems is kept out of the rounds, so that tests can find unseen
        problems. This key names the hash that picks them. Leave it unset, and a new run gets
        `sha256`. Runs of earlier releases have `crc32`, whose pick is lopsided, and their affected
        scores are marked `biased`.""",
    ),
    "test.lengths": text().about(
        Topic.TESTING,
        """The lengths at which the model is [scored](scoring.md#accuracy-by-length) when training
        ends, between commas or as a range such as `41:101`, which leaves out 101. A report's table
        by length is made from these scores.""",
    ),
    "test.alphas": text("0.1").about(
        Topic.TESTING,
        """The repetition levels at which each of `test.lengths` is scored, between commas. The
        level 0.1 gives uniform symbols, and 1 repeats one symbol throughout.""",
    ),
    "test.examples": whole(200, 1, MAX_EXAMPLES).about(
        Topic.TESTING,
        """The number of problems that are scored for each length and repetition level.""",
    ),
    "test.b_lengths": text().about(
        Topic.TESTING,
        """Lengths of the second operand. Each is also scored with each of `test.lengths`, which
        gives a heat map over both operands.""",
    ),
    "test.every_checkpoint": OFF.about(
        Topic.TESTING,
        """If true, `test.lengths` is scored on every checkpoint once training has ended, and not
        only on the last.""",
    ),
    "validation.mode": one_of(UNTUNED, HELD_OUT, TUNING).about(
        Topic.TESTING,
        """A [sweep that tunes](sweeps.md#tuning) sets this key for you. With `held_out`, the run
        keeps the validation problems out of its training and its tests. With `tuning`, it is also
        scored on them in place of any test.""",
    ),
    "validation.examples": whole(200, 1, MAX_EXAMPLES).about(
        Topic.TESTING,
        """The number of [validation problems](sweeps.md#the-validation-problems) on which a sweep
        compares its candidates.""",
    ),
    "validation.lengths": text().about(
        Topic.TESTING,
        """The lengths of the validation problems, between commas. None of them may be in
        `test.lengths`. By default, the problems lie in the training range.""",
    ),
    "format.name": text("padded").about(
        Topic.TEXT,
        """Names how a problem is written as tokens, such as `padded`, `aligned` or `plain`. [The
        list of formats](tasks.md#formats) has an example of each. A format of [your
        own](extending.md) is named as `module:Class`.""",
    ),
    "format.operand_digits": whole(5, 1, 1_000).about(
        Topic.TEXT,
        """The width to which operands are padded with zeros, in the format `padded` and by a
        template's `pad()`. The model cannot be asked about longer operands.""",
    ),
    "format.reverse_answer": ON.about(
        Topic.TEXT,
        """If true, the formats `padded` and `aligned` write the answer backwards, with the units
        first. That is the order in which carries arise.""",
    ),
    "format.signs": OFF.about(
        Topic.TEXT,
        """If true, the format `padded` writes the operation's sign between the operands, and `=`
        after them. Otherwise its text has only digits.""",
    ),
    "format.zero_borders": OFF.about(
        Topic.TEXT,
        """If true, the format `padded` writes an extra 0 before and after each operand, as several
        published adders expect. The schemes `coupled` and `column` are then refused, since the text
        has no columns.""",
    ),
    "format.reverse_operands": OFF.about(
        Topic.TEXT,
        """If true, the formats `padded` and `aligned` write each operand backwards, with the units
        first.""",
    ),
    "format.blank_column": OFF.about(
        Topic.TEXT,
        """If true, the format `aligned` writes a blank, `_`, above each operand's highest digit. A
        model that sees only nearby columns can then tell where a number ends.""",
    ),
    "format.markers": one_of("none", "ordered", "random", "consecutive").about(
        Topic.TEXT,
        """Writes a [marker](tasks.md#markers) before each digit or item, by which the model can
        find its place. The markers are `ordered` from A, `consecutive` from a random letter, or
        `random`.""",
    ),
    "format.max_length": whole(100, 1, MAX_SYMBOLS).about(
        Topic.TEXT,
        """The longest problem, in symbols, for which the model has markers and learned position
        vectors. No length in training or in the OOD split may exceed it. It has no effect in the
        format `padded`.""",
    ),
    "format.template": text().about(
        Topic.TEXT,
        """The text of the format `template`, such as `$a+b=c$`, where a and b are the operands and
        c is the answer. [The page on tasks](tasks.md#templates) has the syntax.""",
    ),
    "format.vocabulary": text().about(
        Topic.TEXT,
        """The order of a template's tokens, between spaces, where `...` stands for all the others.
        Set it to match the ids of a model that you import.""",
    ),
    "format.spare_tokens": text().about(
        Topic.TEXT,
        """Tokens that are added to the vocabulary but never written, between spaces. Set it to
        match an imported model that has unused tokens, such as `<pad> <eos>`.""",
    ),
    "model.architecture": one_of("decoder", "encoder_decoder").about(
        Topic.SIZE,
        """With `decoder`, one causal stack reads the prompt and writes the answer. With
        `encoder_decoder`, an encoder reads the whole prompt and a decoder attends to it, and each
        has `model.layers` layers.""",
    ),
    "model.size": one_of(*SIZES).about(
        Topic.SIZE,
        """One of minGPT's sizes. `nano` has 3 layers, 3 heads and width 48. `micro` has 4, 4 and
        128, and `mini` has 6, 6 and 192.""",
    ),
    "model.layers": whole(None, 1, MAX_BLOCKS).about(
        Topic.SIZE,
        """The number of layers. By default, it is that of `model.size`.""",
    ),
    "model.heads": whole(None, 1, 256).about(
        Topic.SIZE,
        """The number of attention heads in each layer. By default, it is that of `model.size`.""",
    ),
    "model.width": whole(None, 1, 16_384).about(
        Topic.SIZE,
        """The number of features in the residual stream. By default, it is that of `model.size`. It
        must be a multiple of the heads, unless `model.head_width` is set.""",
    ),
    "model.position": text("absolute").about(
        Topic.POSITIONS,
        """Names the position scheme, which tells the model where its tokens stand. [The page on
        schemes](positions.md) lists the 18 built-in ones. A scheme of [your own](extending.md) is
        named as `module:Class`.""",
    ),
    "model.max_distance": whole(128, 1, 2**16).about(
        Topic.POSITIONS,
        """The greatest distance, in tokens, that the schemes `t5` and `deberta` tell apart. Keys
        further away are treated as being at this distance.""",
    ),
    "model.window": whole(0, 0, 2**16).about(
        Topic.POSITIONS,
        """If above 0, each token of the decoder attends only to this many latest tokens, its own
        included. With such a [sliding window](environments.md#a-sliding-window), generation needs
        constant memory.""",
    ),
    "model.dropout": below_one(0.1).about(
        Topic.TRAINING,
        """The dropout rate in training. It acts on the embeddings, on the attention weights, and on
        the output of each attention and MLP.""",
    ),
    "model.dtype": one_of("float32", "bfloat16").about(
        Topic.MEMORY,
        """The precision of activations. With `bfloat16`, an accelerator is faster and needs less
        memory. Weights, norms, the softmax and the logits stay in float32.""",
    ),
    "model.remat": OFF.about(
        Topic.MEMORY,
        """If true, training keeps only each block's input, and computes the rest again for the
        gradient. That saves memory, and costs about a third more arithmetic.""",
    ),
    **{f"model.{name}": key for name, key in STYLE_KEYS.items()},
    "model.block": text("standard").about(
        Topic.BLOCK,
        """The class that computes one layer. A block of [your own](extending.md#a-block) is named
        as `module:Class`.""",
    ),
    "model.mixer": text("attention").about(
        Topic.BLOCK,
        """The part of each layer through which tokens meet: `attention`, `lstm`, `deltanet` or one
        of your own. Given [several](configuration.md#mixers) between commas, the layers take them
        in turn.""",
    ),
    "optimizer.name": text("adamw").about(
        Topic.OPTIMIZER,
        """The optimizer: `adamw`, [`muon`](configuration.md#muon), or one of [your
        own](extending.md#an-optimizer) as `module:function`.""",
    ),
    "optimizer.learning_rate": positive(5e-4).about(
        Topic.OPTIMIZER,
        """The peak learning rate, which the warm-up and the schedule scale down.""",
    ),
    "optimizer.schedule": one_of("constant", "cosine", "linear").about(
        Topic.OPTIMIZER,
        """How the learning rate changes. With `cosine` or `linear`, it falls from its peak until
        the last step. Such a run cannot later be continued with more steps.""",
    ),
    "optimizer.final_share": below_one(0.0).about(
        Topic.OPTIMIZER,
        """The learning rate at the end of a `cosine` or `linear` schedule, as a share of the
        peak.""",
    ),
    "optimizer.warmup_steps": whole(0, 0).about(
        Topic.OPTIMIZER,
        """The number of steps over which the learning rate rises linearly at the start. This ramp
        is multiplied onto the schedule.""",
    ),
    "optimizer.beta1": below_one(0.9).about(
        Topic.OPTIMIZER,
        """The decay rate of Adam's running mean of the gradient, which is its momentum.""",
    ),
    "optimizer.beta2": below_one(0.95).about(
        Topic.OPTIMIZER,
        """The decay rate of Adam's running mean of the squared gradient.""",
    ),
    "optimizer.weight_decay": not_negative(0.1).about(
        Topic.OPTIMIZER,
        """The decoupled weight decay, which each step multiplies by the learning rate. It acts on
        the matrices of linear layers, and not on embeddings, biases or norms.""",
    ),
    "optimizer.clip_norm": positive(1.0).about(
        Topic.OPTIMIZER,
        """The largest norm of the whole gradient. A larger gradient is scaled down to this norm
        before the optimizer sees it.""",
    ),
}

_FOR_ANY_WEIGHTS = "model.window", "model.dropout", "model.dtype", "model.remat"
SHAPE_KEYS = tuple(x for x in KEYS if x.startswith("model.") and x not in _FOR_ANY_WEIGHTS)
"""The keys that a pretrained or served model decides for itself."""
