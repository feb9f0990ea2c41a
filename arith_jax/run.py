"""A stored run, loaded for use."""

import functools
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import jax
import numpy as np
from ml_collections import ConfigDict

from arith_jax.certify.prove import certify
from arith_jax.certify.repair import repair
from arith_jax.config.schema import make_config
from arith_jax.data.labels import labelled, require_writable
from arith_jax.data.problem_files import Reading
from arith_jax.data.reading import read_problem
from arith_jax.errors import InputError, unknown
from arith_jax.evals.dry_run import count_requests, pair_requests
from arith_jax.evals.lattice.result import LatticeResult
from arith_jax.evals.lattice.score import Lattice
from arith_jax.evals.lattice.window import WHOLE
from arith_jax.evals.lengths import score_lengths
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.problem_file import score_file
from arith_jax.evals.rule.find import find_rule, found_rule
from arith_jax.evals.saving import save_as_run
from arith_jax.inference.activations import Inspection, inspect
from arith_jax.inference.function import Batch, as_function, encode, log_probabilities
from arith_jax.inference.generated import Generated, generate
from arith_jax.inference.sampling import Sampling
from arith_jax.inference.trace import trace_of
from arith_jax.runtime.progress import say
from arith_jax.storage import paths
from arith_jax.tasks.base import Problem
from arith_jax.types import PathLike


class Run:
    """Answers problems with one checkpoint of a run, and scores, inspects and edits that model.

    Get a `Run` from `load_run`, `import_model` or `from_function`, and do not call the class
    yourself. A `Run` keeps the programs that it has compiled, so only the first call of each kind
    is slow. The scoring methods store their results in the run's directory.

    A model that an endpoint serves, or that `from_function` wraps, only gives answers. On such a
    model, whatever needs weights, such as `params`, `inspect` or `sample`, raises `InputError`.

    Example:
        >>> run = arith_jax.load_run("runs/quickstart")
        >>> answers = run.ask("349+705")  # ["1054"]
        >>> accuracy = run.score_lengths([3], examples=20)["accuracy"]["3"]
    """

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded = loaded

    def __repr__(self) -> str:
        edits = f", edits={list(self._loaded.edits)}" * bool(self._loaded.edits)
        return f"Run({str(self.workdir)!r}, step={self.step}{edits})"

    @property
    def workdir(self) -> pathlib.Path:
        """The run's directory. For a run in a bucket, the path is an `etils.epath.Path`."""
        path = self._loaded.run.path
        return cast(pathlib.Path, path) if paths.is_remote(path) else paths.local(path)

    @property
    def step(self) -> int:
        """The step of the loaded checkpoint, which is the number of steps that it was trained for.

        The step is 0 for a model that was imported, stored by `save`, served by an endpoint or
        wrapped by `from_function`. In a run that `repair` made, a step is one round of training.
        """
        return self._loaded.step

    @property
    def config(self) -> ConfigDict:
        """A copy of the run's full config. Changing the copy does not affect the run."""
        return make_config(self._loaded.run.config)

    @property
    def params(self) -> dict[str, Any]:
        """A copy of the model's weights, as nested dictionaries of NumPy arrays.

        Changing the copy does not affect the run. To use changed weights, pass them to `edited` or
        to `apply`.
        """
        return jax.tree.map(np.array, self._loaded.params)

    def inspect(self, *problems: str, activations: str | Sequence[str] | None = None) -> Inspection:
        """Records the model's logits, attention patterns and activations on some problems.

        The model first answers each problem greedily. The recorded pass then reads the prompt and
        that output. A request for more than 4 GiB of arrays is refused.

        Args:
            *problems: One or more problems, each a string as a person types it, such as "349+705".
            activations: The name of an activation to return, or a list of names. In a name, `*`
                stands for any text, as in `"block_*/attention/pattern"`. By default, all
                activations are returned. docs/models.md lists their names.

        Returns:
            An `Inspection`, whose NumPy arrays have the problems along their first axis.

        Example:
            >>> found = run.inspect("349+705", activations="block_*/attention/pattern")
            >>> pattern = found.attention["block_0/attention/pattern"]
            >>> problems, heads, queries, keys = pattern.shape
        """
        if not problems:
            raise InputError('Name a problem to inspect, as in inspect("1+2").')
        loaded = self._loaded
        return inspect(loaded.experiment, loaded.predictor, self._read(problems), activations)

    def encode(self, *problems: str) -> Batch:
        """Encodes problems with their true answers as arrays of token ids, which `apply` takes.

        Each problem is written in the run's format, with any working that the format has.

        Args:
            *problems: One or more problems, each a string as a person types it, such as "349+705".

        Returns:
            A `Batch` of `prompts`, `targets` and `loss_mask`. Each array has a row for each
            problem and a column for each token. Padding has the id -1.

        Example:
            >>> batch = run.encode("349+705", "12+34")
            >>> scored_tokens = batch.loss_mask.sum(axis=1)  # One count for each problem
        """
        if not problems:
            raise InputError('Name a problem to encode, as in encode("1+2").')
        return encode(self._loaded, self._read(problems))

    def apply(self, params: Mapping[str, Any], batch: Batch) -> jax.Array:
        """Computes the logits for each target token, given the prompt and the targets before it.

        This is a pure function without dropout, so it works under `jax.jit`, `jax.grad` and
        `jax.vmap`.

        Args:
            params: All of the model's weights, nested as in `Run.params`.
            batch: A `Batch` from `encode` or `generate`, or a single example of such a batch.

        Returns:
            The logits, as an array of problems by target tokens by vocabulary. For a single
            example, the first axis is absent.

        Example:
            >>> batch = run.encode("349+705", "12+34")
            >>> def loss(params):
            ...     log_probs = jax.nn.log_softmax(run.apply(params, batch))
            ...     targets = jax.nn.one_hot(batch.targets, log_probs.shape[-1])
            ...     return -(targets * log_probs).sum(axis=-1).mean(where=batch.loss_mask)
            >>> gradient = jax.grad(loss)(run.params)
        """
        if not isinstance(batch, Batch):
            raise InputError("`apply` takes the weights, and then a batch that `encode` returned.")
        return self._function(dict(params), batch)

    @functools.cached_property
    def _function(self) -> Callable[..., jax.Array]:
        return as_function(self._loaded, self._loaded.precision)

    def edited(
        self,
        activations: Mapping[str, Callable[..., Any]] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> "Run":
        """Makes a copy of the model with some activations or weights replaced.

        The copy's results go into a new folder under `edited/` in the run's directory, so the copy
        neither reads nor replaces the run's own stored results. If weights are replaced, results
        treat the model's training set as unknown.

        Args:
            activations: Maps the name of an activation, as `inspect` lists it, to a function in
                `jax.numpy`. The function gets the activation with the batch first, and returns a
                replacement of the same shape. It gets only a few tokens at a time, so it must
                treat each token by itself. If it has an argument `positions`, it also gets the
                tokens' position ids. For an attention pattern, an argument `key_positions` gets
                the keys' ids.
            params: New values for some or all of the weights. They are nested as in `Run.params`,
                or stand under flat names such as "block_0/mlp_up/kernel".

        Returns:
            A new `Run` with these edits, on top of any that this `Run` has. This `Run` is not
            changed.

        Example:
            >>> ablated = run.edited({"block_0/attention/heads": lambda x: x.at[:, :, 1].set(0)})
            >>> answers = ablated.ask("349+705")  # Without head 1 of the first block
            >>> halved = run.edited(params=jax.tree.map(lambda x: x / 2, run.params))
        """
        run = Run(self._loaded.edited(activations or {}, params))
        if not activations:  # A training loop makes a run for each step, and must compile once.
            run._function = self._function
        return run

    def save(self, workdir: PathLike) -> "Run":
        """Stores the model's weights as a new run, which every command and report accepts.

        The new run has this run's config, and holds the weights as its step 0. Its training set
        counts as unknown, as that of an imported model does. A model with edited weights can be
        saved, but a model with edited activations is refused.

        Args:
            workdir: The directory of the new run, which must be new or empty.

        Returns:
            The new run, loaded at the same precision as this one.

        Example:
            >>> halved = run.edited(params=jax.tree.map(lambda x: x / 2, run.params))
            >>> saved = halved.save("runs/halved")  # saved.step is 0.
        """
        save_as_run(self._loaded, workdir)
        return load_run(workdir, step=0, precision=self._loaded.precision)

    def ask(self, *problems: str) -> list[str]:
        """Answers problems by greedy decoding.

        Args:
            *problems: The problems, each a string as a person types it, such as "349+705".

        Returns:
            One answer for each problem, written as a person writes it. An output that is no
            answer comes back as `"(unreadable: OUTPUT)"`. An output that was cut off comes back
            under the name of the cause, such as `"(out of tokens: OUTPUT)"` or
            `"(illegal action: OUTPUT)"`.

        Example:
            >>> answers = run.ask("349+705", "12+34")  # ["1054", "46"]
        """
        completions = self._loaded.complete(self._read(problems))
        return [done.as_text(self._loaded.experiment.format) for done in completions]

    def sample(
        self, *problems: str, n: int = 1, temperature: float = 1.0, seed: int = 0
    ) -> list[list[str]]:
        """Samples answers to problems, drawing each token at random from the model's distribution.

        Args:
            *problems: The problems, each a string as a person types it, such as "349+705".
            n: The number of answers to draw for each problem. A larger `n` gives the same first
                answers, followed by new ones.
            temperature: The number by which the logits are divided. At 0, every answer is the
                greedy one that `ask` gives.
            seed: The random seed. A problem gets the same answers for the same seed, whichever
                other problems are in the call.

        Returns:
            A list of `n` answers for each problem. Each answer is written as a person writes it.
            An output that is no answer comes back in brackets with the cause, as in
            `"(unreadable: OUTPUT)"`.

        Example:
            >>> (answers,) = run.sample("349+705", n=4, temperature=0.7)  # Four strings
        """
        sampling, text_format = (
            Sampling.checked(n, temperature, seed),
            self._loaded.experiment.format,
        )
        drawn = self._loaded.predictor.sample(self._read(problems), sampling)
        return [[done.as_text(text_format) for done in samples] for samples in drawn]

    def generate(
        self, *problems: str, n: int = 1, temperature: float = 1.0, seed: int = 0
    ) -> Generated:
        """Samples outputs, and returns them with the tokens and scores that a training loop needs.

        The answers are those that `sample` draws for the same arguments. The shapes of the arrays
        depend on the problems and on `n` alone, and not on what the model writes. docs/models.md
        shows a loop that trains on such samples by REINFORCE.

        Args:
            *problems: One or more problems, each a string as a person types it, such as "349+705".
            n: The number of outputs to draw for each problem.
            temperature: The number by which the logits are divided. At 0, the outputs are greedy,
                and their log-probabilities are 0.
            seed: The random seed. A problem gets the same outputs for the same seed and weights,
                so change the seed at each step of a training loop.

        Returns:
            A `Generated`, in which each field has `n` rows for the first problem, then `n` for the
            second, and so on. It holds the `answers`, whether each is `correct`, the written
            tokens as a `batch` that `apply` takes, and those tokens' `log_probs` in the shape of
            `batch.targets`.

        Example:
            >>> drawn = run.generate("349+705", "12+34", n=4, seed=1)
            >>> rewards = drawn.correct.reshape(2, 4)
            >>> logits = run.apply(run.params, drawn.batch)
        """
        if not problems:
            raise InputError('Name a problem to generate for, as in generate("1+2").')
        return generate(self._loaded, self._read(problems), Sampling.checked(n, temperature, seed))

    def log_prob(self, problems: Sequence[str], answers: Sequence[str]) -> list[float]:
        """Computes the log-probability that the model writes a given answer to each problem.

        The probability is taken at a temperature of 1. It is that of the one text which the format
        writes for the answer, including any end token. Where other texts give the same answer, as
        in a format with written steps, the answer itself is likelier than this text.

        Args:
            problems: A list of problems, each a string as a person types it, such as "349+705".
            answers: A list with one answer for each problem, as a person writes it, such as
                "1054". An answer may be wrong, but one that the format cannot write is refused.

        Returns:
            The natural logarithm of each answer's probability.

        Example:
            >>> right, wrong = run.log_prob(["349+705", "349+705"], ["1054", "1055"])
        """
        paired = not isinstance(problems, str) and not isinstance(answers, str)
        if not (
            paired and len(problems) == len(answers) and all(isinstance(x, str) for x in answers)
        ):
            raise InputError('Give two lists of strings, of one length: log_prob(["1+2"], ["3"]).')
        experiment = self._loaded.experiment
        label = functools.partial(labelled, experiment.task)
        answered = list(map(label, self._read(problems), answers))
        for problem in answered:
            require_writable(experiment.format, problem)
        return log_probabilities(self._loaded, answered) if answered else []

    def trace(self, problem: str) -> dict[str, Any]:
        """Answers one problem greedily, and lists each token of the rollout with its writer.

        Args:
            problem: A problem as a person types it, such as "349+705".

        Returns:
            A dictionary like one item of `traces` in `arith-jax ask --trace --json`.

            - `prompt` is the text that the model was given.
            - `steps` has a dictionary for each generated token. It gives the `token`, its
              `writer`, any symbol that the step `stored` on the output tape, and the environment's
              registers.
            - `tapes` has the operands' symbols if the environment has an output tape, and is
              otherwise None.
            - `departure` gives the first `step`, counted from 1, at which the rollout differs from
              the true text, and the token that was `expected` there. It is None if no step
              differs.
            - `failure` names the cause if the rollout was cut off, and is otherwise None.
            - `correct` tells whether the answer is right.

        Example:
            >>> trace = run.trace("349+705")
            >>> tokens = [step["token"] for step in trace["steps"]]
        """
        (read,) = self._read([problem])
        (done,) = self._loaded.complete([read])
        return trace_of(self._loaded.experiment.format, read, done)

    def score_lengths(
        self,
        lengths: Sequence[int],
        *,
        alphas: Sequence[float] = (0.1,),
        examples: int = 200,
        seed: int = 0,
        dry_run: bool = False,
        b_lengths: Sequence[int] | None = None,
        samples: int | None = None,
        temperature: float | None = None,
    ) -> dict[str, Any]:
        """Measures exact-match accuracy on random problems of each length, and stores the result.

        Test problems are drawn so as to avoid the training set. At lengths beyond training, every
        run gets the same problems, so runs can be compared.

        Args:
            lengths: The lengths to score, such as `range(41, 101)`. A length is the number of
                symbols in each operand of a problem.
            alphas: The repetition levels at which each length is scored. A level is the chance
                that a symbol repeats the one before it, and 0.1 gives uniform digits.
            examples: The number of problems for each length and repetition level.
            seed: The seed from which the problems and any samples are drawn. Only scores with the
                default seed enter a report.
            dry_run: If True, counts the requests that scoring would send to an endpoint, and
                sends none. A run that has no endpoint refuses a dry run.
            b_lengths: The lengths of the second operand, for a task with two operands. Each of
                `lengths` is then the first operand's, and is scored with each of `b_lengths`. The
                grid of scores is also drawn as a heat map.
            samples: The number of answers to sample for each problem, beside the greedy answer.
                Each cell of the result then has `pass_at_k` and `vote`. By default, none are
                sampled.
            temperature: The temperature at which `samples` are drawn. The default is 1.

        Returns:
            The dictionary that `arith-jax eval lengths --json` prints. Its `accuracy` maps each
            length, as a string, to the accuracy at the first repetition level. Its `cells` have
            the counts and mistakes for every length and level. docs/scoring.md explains all the
            keys. A dry run returns the number of `requests` instead.

        Example:
            >>> result = run.score_lengths([3, 4], examples=20)
            >>> in_range, beyond = result["accuracy"]["3"], result["accuracy"]["4"]
        """
        loaded = self._loaded
        plan = LengthsPlan.checked(loaded.experiment, lengths, alphas, examples, seed, b_lengths)
        plan = plan.with_samples(loaded.experiment, samples, temperature)
        return self._evaluate(functools.partial(score_lengths, plan=plan), dry_run)

    def score_lattice(
        self,
        a: range = WHOLE,
        b: range = WHOLE,
        *,
        save: PathLike | None = None,
        sample: int | None = None,
        seed: int = 0,
        rule: str = "trained",
    ) -> LatticeResult:
        """Scores the model on every pair of operands in two ranges, and draws the answers.

        Each answer is compared with the truth, and with a rule, which is what a model computes if
        it ignores some digits. The result and its figure are stored in the run's directory. A call
        that was interrupted resumes from the answers that it had stored. If the ranges make more
        than 10 billion pairs, a sample of 200,000 pairs is scored.

        Args:
            a: The first operands, as a range with step 1. The default is all numbers below 10,000,
                or all that the model reads if it reads fewer digits.
            b: The second operands, as a range with step 1. The default is the same as for `a`.
            save: A `.npy` file to which all answers are written. Its entry `[i, j]` is the answer
                for the i-th number of `a` and the j-th number of `b`. An output that is no number
                is stored as -1, or as `-2**63` if the task's answers can be negative. `save`
                cannot be combined with `sample`.
            sample: The number of pairs to draw uniformly and score, in place of all pairs.
            seed: The seed from which a sample is drawn.
            rule: The rule to compare with. "trained" is the rule that the training data implies.
                "found" is the rule that `find_rule` found last for this checkpoint, and calls
                `find_rule` first if it has not run yet.

        Returns:
            A `LatticeResult`, which counts the `pairs`, the `correct` answers and the
            `rule_matches`, and gives the path of the `figure`.

        Example:
            >>> window = run.score_lattice(range(990, 1010), range(20))
            >>> accuracy = window.correct / window.pairs  # window.pairs is 400.
        """
        if not self._loaded.experiment.source.has_weights:
            count = self.count_lattice(a, b, sample=sample, seed=seed)
            say(f"Sending {count['requests']:,} requests.")
        if rule not in ("trained", "found"):
            raise unknown("rule", str(rule), ("trained", "found"))
        lattice = Lattice(self._loaded, found_rule(self._loaded) if rule == "found" else None)
        if sample is None:
            return lattice.score(a, b, save, seed)
        if save is not None:
            raise InputError("A sample does not fill an array: use `save` or `sample`, not both.")
        return lattice.score_sample(a, b, sample, seed)

    def count_lattice(
        self, a: range = WHOLE, b: range = WHOLE, *, sample: int | None = None, seed: int = 0
    ) -> dict[str, Any]:
        """Counts the requests that `score_lattice` would send to an endpoint, and sends none.

        A run that has no endpoint is refused, and so are more than 100,000 pairs.

        Args:
            a: The first operands, as a range with step 1. The default is all numbers below 10,000,
                or all that the model reads if it reads fewer digits.
            b: The second operands, as a range with step 1. The default is the same as for `a`.
            sample: The number of pairs to draw uniformly, in place of all pairs.
            seed: The seed from which a sample is drawn.

        Returns:
            The dictionary that `arith-jax eval lattice --dry_run --json` prints. It has the number
            of different `problems`, the number of `requests` that are still to be sent, and the
            number of replies that are `stored` already.

        Example:
            >>> served = arith_jax.load_run("runs/served")  # doctest: +SKIP
            >>> count = served.count_lattice(range(10), range(10))["requests"]  # doctest: +SKIP
        """
        return pair_requests(self._loaded, a, b, sample, seed)

    def score_file(
        self,
        problems: PathLike,
        *,
        out: PathLike | None = None,
        skip_bad_lines: bool = False,
        dry_run: bool = False,
        units_first: str | None = None,
        columns: str = "",
        pattern: str = "",
    ) -> dict[str, Any]:
        """Scores the model on the problems in a file, and writes each answer to a CSV file.

        The whole file is checked before anything is scored. The file need not state answers, since
        the model is always scored against the truth. docs/problem-files.md describes the layouts
        that are read, and the keys of the result.

        Args:
            problems: The path of a text, CSV, TSV, JSON or JSON Lines file.
            out: The `.csv` file to which the model's answers are written. By default, the file is
                made in the run's directory.
            skip_bad_lines: If True, a line that cannot be read, or that states a wrong answer, is
                counted and skipped. By default, such a line raises `InputError`.
            dry_run: If True, counts the requests that scoring would send to an endpoint, and
                sends none. A run that has no endpoint refuses a dry run.
            units_first: Which numbers the file writes with the units digit first. "answer" reads
                `63+28=19` as having the answer 91, and "all" reverses the operands too. By
                default, no number is reversed.
            columns: The meaning of a table's columns, as in "a=lhs,b=rhs,ignore=note". By default,
                the meaning is guessed.
            pattern: The wording of each line, as in `"{a}+{b} _{answer}"`. By default, the wording
                is guessed.

        Returns:
            The dictionary that `arith-jax eval file --json` prints. It has the number of problems
            that were `scored`, the number that were `correct`, the `accuracy`, and the path of the
            answers as `csv`. A dry run returns the number of `requests` instead.

        Example:
            >>> np.savetxt("sums.txt", ["12+345=357", "349+705=1054"], fmt="%s")
            >>> accuracy = run.score_file("sums.txt")["accuracy"]
        """
        reading = Reading(skip_bad_lines, units_first or "", columns, pattern)
        target = None if dry_run else out
        return self._evaluate(lambda model: score_file(model, problems, target, reading), dry_run)

    def find_rule(
        self, *, digits: int | None = None, examples: int = 10_000, seed: int = 0
    ) -> dict[str, Any]:
        """Finds the digits that the model ignores, and fits a rule that explains its answers.

        A rule is a formula such as (a mod 1000) + (b mod 1000). The search uses the model's answers
        alone. A digit counts as ignored if changing it leaves at least 95% of the answers as they
        were, and a rule is accepted if it gives at least 90% of the answers. The result is stored
        in the run's directory, where `score_lattice(rule="found")` reads it.

        Args:
            digits: The number of digits in the operands that are probed. By default, the search
                starts with the widest operands, of at most 8 decimal digits, and narrows them
                until a rule explains the answers.
            examples: The number of fresh problems on which an accepted rule is tested.
            seed: The seed from which the probes and the fresh problems are drawn.

        Returns:
            The dictionary that `arith-jax eval rule --json` prints. It tells whether the answers
            are `explained`, and has the `ignored_digits`, the `rule`, the rule's `agreement` with
            the model, and small `counter_examples`. docs/scoring.md explains all the keys.

        Example:
            >>> found = run.find_rule(digits=4, examples=200)
            >>> formula = found["rule"]  # None if no rule explains the answers
        """
        self._loaded.experiment.source.require_weights("Finding a rule")
        return find_rule(self._loaded, digits, examples, seed)

    def certify(self, *, seconds: float | None = None) -> dict[str, Any]:
        """Proves that the model answers every problem correctly, or finds one that it gets wrong.

        The proof covers all the problems that the model takes, and the result is stored in the
        run's directory. Only some models can be certified, such as a one-layer adder of numbers
        that are padded to a fixed width. Any other model is refused with the reason.
        docs/certify.md lists the models that are covered, and what a proof assumes.

        Args:
            seconds: The time limit, after which the verdict is "undecided". Another call resumes
                the work. By default, there is no limit.

        Returns:
            The dictionary that `arith-jax certify --json` prints. Its `verdict` is "proved",
            "refuted" or "undecided". A refutation has a `counterexample`, and an undecided result
            has a `reason`.

        Example:
            >>> result = arith_jax.train_run("ten_digits", "runs/ten")  # doctest: +SKIP
            >>> adder = arith_jax.load_run("runs/ten")  # doctest: +SKIP
            >>> verdict = adder.certify(seconds=600)["verdict"]  # doctest: +SKIP
        """
        return certify(self._loaded, seconds)

    def repair(self, out: PathLike, *, seconds: float | None = None) -> dict[str, Any]:
        """Trains a copy of a fixed-width adder on its hardest sums, until it is proved right.

        The copy is a new run. Its step 0 holds this model's weights, and each later step is one
        round of training. This run is not changed. The model must be one that `certify` covers at a
        fixed width.

        Args:
            out: The directory of the new run. If the directory already holds a repair of the same
                weights, that repair is resumed.
            seconds: The time limit, after which the verdict is "undecided". Another call with the
                same `out` resumes the work. By default, there is no limit.

        Returns:
            The dictionary that `arith-jax repair --json` prints. It has the keys that `certify`
            returns, the new run's directory as `out`, and the number of `rounds` of training.

        Example:
            >>> adder = arith_jax.load_run("runs/ten")  # doctest: +SKIP
            >>> verdict = adder.repair("runs/mended", seconds=600)["verdict"]  # doctest: +SKIP
            >>> mended = arith_jax.load_run("runs/mended")  # doctest: +SKIP
        """
        return repair(self._loaded, out, seconds)

    def _evaluate(self, evaluate: Callable[[LoadedModel], Any], dry_run: bool) -> dict[str, Any]:
        return count_requests(self._loaded, evaluate) if dry_run else evaluate(self._loaded)

    def _read(self, texts: Sequence[str]) -> list[Problem]:
        if not all(isinstance(text, str) for text in texts):
            raise InputError('Give each problem as a string of its own: ask("1+2", "3+4").')
        return [read_problem(self._loaded.experiment.task, text) for text in texts]


def load_run(workdir: PathLike, *, step: int | None = None, precision: str = "highest") -> Run:
    """Loads one checkpoint of a stored run, so that the model can be asked, scored and inspected.

    Args:
        workdir: The run's directory.
        step: The training step whose checkpoint is loaded. The default is the newest checkpoint.
        precision: The precision of matrix products, which is "highest", "high" or "default". The
            last two let an accelerator multiply faster and less exactly. Results at those two
            precisions are stored in folders of their own, and enter no report.

    Returns:
        A `Run` that holds the checkpoint's weights.

    Raises:
        InputError: If the directory holds no run, or the run has no such checkpoint.

    Example:
        >>> run = arith_jax.load_run("runs/quickstart")
        >>> answers = run.ask("349+705")  # ["1054"]
    """
    return Run(LoadedModel.load(workdir, step, precision))
