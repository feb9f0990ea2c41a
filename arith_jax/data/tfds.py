"""The built-in sampler's splits as TensorFlow Datasets builders, which need no TensorFlow."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Set
from typing import Any

import filelock
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from arith_jax.config.schema import changed_keys
from arith_jax.config.sources import hashed
from arith_jax.data.splits import Splits, draw_splits
from arith_jax.errors import InputError
from arith_jax.storage import paths
from arith_jax.storage.identity import own_code
from arith_jax.tasks.base import Problem, Task
from arith_jax.types import PathLike

SPLITS = "train", "test", "ood"


def prepared_builder(
    task: Task, config: ConfigDict, data_dir: PathLike, withheld: Set[Problem]
) -> tfds.core.DatasetBuilder:
    """Returns a builder of the config's splits, which avoid the `withheld` problems."""
    folder = paths.path_of(data_dir)
    if sys.platform != "linux" or paths.is_remote(folder):
        raise InputError("Without TensorFlow, TFDS needs Linux and a local data directory.")
    if config.data.train_file or config.data.test_file:
        raise InputError("TFDS holds drawn problems. It goes with no train_file or test_file.")
    keys = changed_keys(config).items()
    drawn_by = {key: x for key, x in keys if key.startswith(("data.", "options."))}
    drawn_by.pop("data.tfds_dir", None)
    if code := own_code(config).get("task"):
        drawn_by["code"] = code
    if withheld:
        drawn_by["withheld"] = hashed(sorted(map(task.write_problem, withheld)))
    digest = hashlib.sha256(json.dumps(drawn_by, sort_keys=True).encode()).hexdigest()[:12]

    with tfds.core.registered.skip_registration():

        class Builder(_Problems):
            name = "arith_jax_" + re.sub(r"\W", "_", config.task).lower()
            source = task, config, withheld

    builder = Builder(
        data_dir=paths.absolute(folder),
        config=tfds.core.BuilderConfig(
            name=f"seed{config.seed}_{digest}", description=json.dumps(drawn_by)
        ),
        file_format="array_record",
    )
    paths.make_directory(folder)
    with filelock.FileLock(folder / ".lock"):  # The runs of a sweep may want the same splits.
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    return builder


def read_splits(task: Task, config: ConfigDict, withheld: Set[Problem]) -> Splits:
    builder = prepared_builder(task, config, config.data.tfds_dir, withheld)

    def read(split: str) -> list[Problem]:
        source = builder.as_data_source(split)
        examples = source.__getitems__(range(len(source)))
        return [task.read_problem(x["problem"].decode()) for x in examples]

    return Splits(*(read(split) if split in builder.info.splits else [] for split in SPLITS))


class _Problems(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    # A seed's splits never change, so the version rises only with the features.
    VERSION = tfds.core.Version("1.0.0")
    source: tuple[Task, ConfigDict, Set[Problem]]

    def _info(self) -> tfds.core.DatasetInfo:
        text = tfds.features.Text
        return tfds.core.DatasetInfo(
            builder=self,
            description="Problems that arith_jax drew, with their true answers.",
            features=tfds.features.FeaturesDict({"problem": text(), "answer": text()}),
            supervised_keys=("problem", "answer"),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        task, config, withheld = self.source
        splits = draw_splits(task, config.data, config.seed, withheld)
        return {
            name: self._generate_examples(x) for name, x in zip(SPLITS, splits, strict=True) if x
        }

    def _generate_examples(self, problems: list[Problem]) -> Iterator[tuple[int, dict[str, str]]]:
        task = self.source[0]
        for index, x in enumerate(problems):
            yield (
                index,
                {"problem": task.write_problem(x), "answer": task.write_answer(task.solve(x))},
            )
