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
    """Answers, scores and opens up one checkpoint of a run.

    `load_run`, `import_model` and `from_function` make it.
    """

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded = loaded

    def __repr__(self) -> str:
        edits = f", edits={list(self._loaded.edits)}" * bool(self._loaded.edits)
        return f"Run({str(self.workdir)!r}, step={self.step}{edits})"

    @property
    def workdir(self) -> pathlib.Path:
        """Returns the run's directory. In a bucket, that is an `etils.epath.Path`."""
        path = self._loaded.run.path
        return cast(pathlib.Path, path) if paths.is_remote(path) else paths.local(path)

    @property
    def step(self) -> int:
        """Returns how many training steps these weights have had."""
        return self._loaded.step

    @property
    def config(self) -> ConfigDict:
        """Returns a copy of the run's full config."""
        return make_config(self._loaded.run.config)

    @property
    def params(self) -> dict[str, Any]:
        """Returns a copy of the weights, as nested dictionaries of NumPy arrays."""
        return jax.tree.map(np.array, self._loaded.params)

    def inspect(self, *problems: str, activations: str | Sequence[str] | None = None) -> Inspection:
        """Returns the logits, attention and activations on each prompt and the model's own output.

        Args:
            *problems: As for `ask`.
            activations: The names to return, in which `*` stands for any text, as in
                "block_*/attention/pattern". Default: all.
        """
        if not problems:
            raise InputError('Name a problem to inspect, as in inspect("1+2").')
        loaded = self._loaded
        return inspect(loaded.experiment, loaded.predictor, self._read(problems), activations)

    def encode(self, *problems: str) -> Batch:
        """Returns the problems' worked texts as arrays, for `apply`.

        Args:
            *problems: As for `ask`.

        Returns:
            A named tuple of `prompts`, `targets` and `loss_mask`, each problems by tokens.
        """
        if not problems:
            raise InputError('Name a problem to encode, as in encode("1+2").')
        return encode(self._loaded, self._read(problems))

    def apply(self, params: Mapping[str, Any], batch: Batch) -> jax.Array:
        """Computes the logits for each target, given the prompt and the true targets before it.

        It is a pure function without dropout, so it works under `jax.jit`, `grad` and `vmap`.

        Args:
            params: Weights, nested as in `Run.params`.
            batch: What `encode` returned, or one example of it.

        Returns:
            Problems by targets by vocabulary.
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
        """Returns this model with changes. It neither reads nor replaces the run's stored results.

        Args:
            activations: For names that `inspect` lists, functions in `jax.numpy` from the
                activation to its replacement. Each gets a few tokens at a time, with the batch
                first, and their position ids if it has an argument `positions`.
            params: Some or all of the weights, nested as `params` or under names such as
                "block_0/mlp_up/kernel".
        """
        run = Run(self._loaded.edited(activations or {}, params))
        if not activations:  # A training loop makes a run for each step, and must compile once.
            run._function = self._function
        return run

    def save(self, workdir: PathLike) -> "Run":
        """Stores these weights as a new run, which every command and report takes, and returns it.

        The new run has this run's config, and the weights as its step 0. What they were trained on
        counts as unknown, as for an imported model. Edited activations cannot be saved.

        Args:
            workdir: A new or empty directory.
        """
        save_as_run(self._loaded, workdir)
        return load_run(workdir, step=0, precision=self._loaded.precision)

    def ask(self, *problems: str) -> list[str]:
        """Returns the model's greedy answers to problems such as "349+705", as people write them.

        An output that is no answer comes back as "(unreadable: OUTPUT)", and one that was cut off
        under the cause's name, such as "(out of tokens: OUTPUT)" or "(illegal action: OUTPUT)".
        """
        completions = self._loaded.complete(self._read(problems))
        return [done.as_text(self._loaded.experiment.format) for done in completions]

    def sample(
        self, *problems: str, n: int = 1, temperature: float = 1.0, seed: int = 0
    ) -> list[list[str]]:
        """Draws answers at random, token by token, and writes them as `ask` does.

        Args:
            *problems: As for `ask`.
            n: How many answers each problem gets. Raising it keeps the earlier ones.
            temperature: Divides the logits. At 0, every answer is that of `ask`.
            seed: With the problem, it fixes the answers. The other problems have no effect.

        Returns:
            A list of n answers for each problem.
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
        """Draws what `sample` does, and also returns what a training loop of your own needs.

        Args:
            *problems: As for `ask`.
            n: How many outputs each problem gets.
            temperature: Divides the logits. At 0 the outputs are greedy, with log-probability 0.
            seed: With the problem, it fixes the outputs. So change it at each step of a loop.

        Returns:
            A named tuple with n rows for each problem in turn. It has the `answers`, whether each
            is `correct`, the written tokens as a `batch` that `apply` takes, and their `log_probs`
            in the shape of `batch.targets`.
        """
        if not problems:
            raise InputError('Name a problem to generate for, as in generate("1+2").')
        return generate(self._loaded, self._read(problems), Sampling.checked(n, temperature, seed))

    def log_prob(self, problems: Sequence[str], answers: Sequence[str]) -> list[float]:
        """Returns the natural logarithm of each answer's probability, at a temperature of 1.

        That is the probability of the format's one text for the answer, with its end. Where other
        texts give the same answer, as with written steps, the answer itself is likelier.

        Args:
            problems: As for `ask`.
            answers: One for each problem, right or wrong, as `ask` would write it.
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
        """Returns one rollout step by step, as an item of `traces` in `ask --trace --json`."""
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
        """Scores exact match by length, stores it, and returns what `eval lengths --json` prints.

        Args:
            lengths: How many symbols every operand of a problem has, such as `range(41, 101)`.
            alphas: The chances that a symbol repeats the one before it.
            examples: Problems for each length and alpha.
            seed: Draws them.
            dry_run: For an endpoint: only counts the requests.
            b_lengths: Those of the second operand, for a grid and its heat map.
            samples: Also draws this many answers to each problem, for `pass_at_k` and `vote`.
            temperature: That of the samples. Default: 1.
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
        """Scores every pair of a window, and writes the result and figure into the run directory.

        Args:
            a: The first operands.
            b: The second operands.
            save: A `.npy` file for the answers: `[i, j]` answers the i-th a and the j-th b, and
                is -1 where the output is no number, or -2**63 if answers can be negative.
            sample: Scores this many uniformly drawn pairs instead of all.
            seed: Draws the sample.
            rule: "trained" for the rule that the training data implies, or "found" for the one
                that `find_rule` found last. If it has not run, it does now.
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
        """Counts the requests that `score_lattice` would send to an endpoint."""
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
        """Scores a file of problems, and returns what `eval file --json` prints.

        Args:
            problems: A text, CSV, TSV, JSON or JSON Lines file.
            out: A `.csv` file for the answers. Default: one in the run directory.
            skip_bad_lines: Counts the lines that cannot be read or state a wrong answer, and does
                not stop at them.
            dry_run: For an endpoint: only counts the requests.
            units_first: "answer" if the file writes its answers so, or "all" for every number.
            columns: Names the columns where the guess fails, as in "a=lhs,b=rhs,ignore=note".
            pattern: The wording of each line where the guess fails, as in "{a}+{b} _{answer}".
        """
        reading = Reading(skip_bad_lines, units_first or "", columns, pattern)
        target = None if dry_run else out
        return self._evaluate(lambda model: score_file(model, problems, target, reading), dry_run)

    def find_rule(
        self, *, digits: int | None = None, examples: int = 10_000, seed: int = 0
    ) -> dict[str, Any]:
        """Finds the digits that the model ignores, and returns what `eval rule --json` prints.

        Args:
            digits: The operands' width. Default: the widest at which a rule explains the answers.
            examples: Fresh problems on which the rule is tested.
            seed: Draws them, and the probes.
        """
        self._loaded.experiment.source.require_weights("Finding a rule")
        return find_rule(self._loaded, digits, examples, seed)

    def certify(self, *, seconds: float | None = None) -> dict[str, Any]:
        """Proves the model right on every problem that it takes, or finds one that it gets wrong.

        Returns what `certify --json` prints. See docs/certify.md for the models that it covers.

        Args:
            seconds: After this long, the verdict is "undecided". Another call goes on from there.
        """
        return certify(self._loaded, seconds)

    def repair(self, out: PathLike, *, seconds: float | None = None) -> dict[str, Any]:
        """Trains a copy of this fixed-width adder on its hardest sums until `certify` proves it.

        Args:
            out: The directory of the new run. If it holds a repair of these weights, that goes on.
            seconds: After this long, the verdict is "undecided". Another call goes on from there.

        Returns:
            What `repair --json` prints: the keys of `certify`, the new run's directory as `out`,
            and the number of `rounds` of training.

        Example:
            >>> if run.repair("runs/mended", seconds=600)["verdict"] == "proved":
            ...     mended = arith_jax.load_run("runs/mended")
        """
        return repair(self._loaded, out, seconds)

    def _evaluate(self, evaluate: Callable[[LoadedModel], Any], dry_run: bool) -> dict[str, Any]:
        return count_requests(self._loaded, evaluate) if dry_run else evaluate(self._loaded)

    def _read(self, texts: Sequence[str]) -> list[Problem]:
        if not all(isinstance(text, str) for text in texts):
            raise InputError('Give each problem as a string of its own: ask("1+2", "3+4").')
        return [read_problem(self._loaded.experiment.task, text) for text in texts]


def load_run(workdir: PathLike, *, step: int | None = None, precision: str = "highest") -> Run:
    """Loads a run's newest checkpoint, or the one saved at `step`.

    A `precision` of "high" or "default" lets an accelerator multiply faster, and less exactly.
    """
    return Run(LoadedModel.load(workdir, step, precision))
