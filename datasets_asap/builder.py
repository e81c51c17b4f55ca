"""The `datasets` builder for ASAP's eight prompts, and its Parquet export."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets

from data_tat.atomic_io import write_file_atomically
from data_tat.splits import assign_folds, compute_group_ids, make_kfold_splits, read_folds, select_fold
from datasets_asap.corpus import HOMEPAGE, AsapEssay, read_prompt, to_labeled_essays

RATER_NAMES = ("rater1", "rater2", "rater3")


class Asap(datasets.GeneratorBasedBuilder):
    """One fold of one prompt, as `train`, `validation` and `test`.

    Args:
        path: Kaggle's training_set_rel3, as .tsv or .xlsx.
        prompt: The ASAP prompt, 1 to 8.
        folds: A table of `essay_id,fold,split`, or a directory of `fold_*` directories. None splits 60/20/20 at random.
        fold: The fold to build.
        seed: The seed of the random split, if `folds` is None.
        asap_plus_plus: The directory of ASAP++'s files, which add traits to prompts 1 to 6.
        **kwargs: Passed to `datasets.GeneratorBasedBuilder`.

    Raises:
        InputError: If a file is missing or invalid, there is no such prompt or fold, or ASAP++ does not cover `prompt`.
    """

    VERSION = datasets.Version("1.0.0")

    def __init__(
        self,
        path: str | Path,
        prompt: int,
        folds: str | Path | None = None,
        fold: int = 0,
        seed: int = 0,
        asap_plus_plus: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        self.prompt, essays, self.notes = read_prompt(path, prompt, asap_plus_plus)
        labeled_essays = to_labeled_essays(essays, self.prompt)
        group_ids = compute_group_ids(labeled_essays)
        splits = (
            read_folds(folds, labeled_essays.ids, group_ids)
            if folds
            else make_kfold_splits(assign_folds(group_ids, seed), include_dev=True)
        )
        split = select_fold(splits, fold)
        rows_by_split = {"train": split.train, "validation": split.dev, "test": split.test}
        self.essays_by_split = {
            name: [essays[row] for row in rows] for name, rows in rows_by_split.items() if len(rows)
        }
        # The cache key covers the data, its metadata and this module's source, so a cached dataset is never stale.
        content = repr((self.prompt, self.notes, self.essays_by_split))
        digest = hashlib.sha256(content.encode() + Path(__file__).read_bytes()).hexdigest()
        super().__init__(config_name=f"prompt{prompt}", hash=digest[:32], **kwargs)

    def _info(self) -> datasets.DatasetInfo:
        rater_columns = [f"{rater}_{name}" for rater in RATER_NAMES for name in self.prompt.rated_trait_names]
        label_columns = [*self.prompt.rubric.names, *rater_columns]
        features = {
            "essay_id": datasets.Value("int64"),
            "essay": datasets.Value("string"),
            "labels": datasets.List(datasets.Value("float32")),
            **{column: datasets.Value("int64") for column in label_columns},
        }
        return datasets.DatasetInfo(
            description=" ".join([f"ASAP-AES, from The Hewlett Foundation: {self.prompt.description}.", *self.notes]),
            license=self.prompt.terms,
            homepage=HOMEPAGE,
            features=datasets.Features(features),
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name, {"essays": essays}) for name, essays in self.essays_by_split.items()]

    def _generate_examples(self, essays: list[AsapEssay]) -> Iterator[tuple[int, dict[str, Any]]]:
        rated_names = self.prompt.rated_trait_names
        for key, essay in enumerate(essays):
            example = {"essay_id": int(essay.id), "essay": essay.text, "labels": essay.labels}
            # A missing label stays NaN in "labels", which the model's loss masks. An integer column needs null.
            for name, label in zip(self.prompt.rubric.names, essay.labels, strict=True):
                example[name] = None if math.isnan(label) else label
            for rater, labels in zip(RATER_NAMES, essay.raters, strict=True):
                example |= {f"{rater}_{name}": labels and labels[index] for index, name in enumerate(rated_names)}
            yield key, example


def load_asap(
    path: str | Path, prompt: int, *, asap_plus_plus: str | Path | None = None, **options: Any
) -> datasets.DatasetDict:
    """Build and load one fold of an ASAP prompt.

    Args:
        path: Kaggle's training_set_rel3, as .tsv or .xlsx.
        prompt: The ASAP prompt, 1 to 8.
        asap_plus_plus: The directory of ASAP++'s files, which add traits to prompts 1 to 6.
        **options: The other arguments of `Asap`, such as `folds`, `fold` and `seed`.

    Returns:
        The non-empty splits among `train`, `validation` and `test`. Each one's `info.description` ends with the
        notes on dropped essays and missing labels, and its `info.license` has the credit and terms.

    Raises:
        InputError: If a file is missing or invalid, there is no such prompt or fold, or ASAP++ does not cover `prompt`.
    """
    builder = Asap(path, prompt, asap_plus_plus=asap_plus_plus, **options)
    builder.download_and_prepare()
    return builder.as_dataset()


def export_parquet(dataset: datasets.DatasetDict, output_directory: str | Path) -> None:
    """Write one Parquet file per split, which `datasets.load_dataset` can read without this package.

    Args:
        dataset: The splits, from `load_asap`.
        output_directory: The directory to write to. An existing `train`, `validation` or `test` file is replaced, or
            deleted if `dataset` lacks that split.
    """
    for name, split in dataset.items():
        with write_file_atomically(Path(output_directory) / f"{name}.parquet") as file:
            split.to_parquet(file)
    for name in {"train", "validation", "test"} - set(dataset):  # a stale split could share essays with the new ones
        Path(output_directory, f"{name}.parquet").unlink(missing_ok=True)
