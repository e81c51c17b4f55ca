"""Training time compared with the RoBERTa-TAT paper's recipe, and the effect of precision on a fine-tuned model."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import torch

from benchmarks.speed.context import LABEL_SCALE, LABELED_COLUMNS, BenchmarkContext
from benchmarks.speed.peers import BaselineModel, tokenize_texts
from benchmarks.speed.precision import PRECISION_TABLE_HEADER, compare_precisions
from benchmarks.speed.timing import CommandMeasurement, EncoderSpec, format_speedup, time_call, time_command
from benchmarks.tables import TableRows
from data_tat.splits import FOLD_COUNT
from essay_tat.checkpoints.encoders import read_config_dict
from essay_tat.training.recipes import RECIPES

FAST_ESSAY_COUNT, BEST_ESSAY_COUNT, HELD_OUT_ESSAY_COUNT = 150, 50, 50
SPLIT_CYCLE = ("test", "dev", "train", "train", "train")
TRAINING_TABLE_HEADER = ["job", "essays", "wall time, seconds", "speedup over the paper's recipe", "peak memory, MB"]


def measure_training(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the time and peak memory of `tat train` and `crossval` with `fast`, and of `evaluate` and `compare`."""
    directory, jobs = context.directory, TrainingJobs(context, "fast", context.scale_count(FAST_ESSAY_COUNT))
    rows = [TRAINING_TABLE_HEADER, jobs.format_paper_row(), jobs.time_fold(), jobs.time_cross_validation()]

    held_out_rows = context.labeled_rows[-HELD_OUT_ESSAY_COUNT:]
    data_options = "--data", context.write_csv("held-out.csv", LABELED_COLUMNS, held_out_rows)
    output_options = "--output", directory / "evaluation.html"
    measurement = time_command("evaluate", "--model", directory / "fast-train", *data_options, *output_options)
    rows.append(_format_row("`tat evaluate`", len(held_out_rows), measurement))

    run_directories = directory / "fast-crossval", shutil.copytree(directory / "fast-crossval", directory / "copy")
    measurement = time_command("compare", *run_directories, "--output", directory / "comparison.html")
    rows.append(_format_row("`tat compare`, two runs", len(jobs.rows), measurement))
    yield rows


def measure_finetuning(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the time and peak memory of `tat train` with `best`, and how far precision moves that model's scores."""
    jobs = TrainingJobs(context, "best", context.scale_count(BEST_ESSAY_COUNT))
    yield [TRAINING_TABLE_HEADER, jobs.format_paper_row(), jobs.time_fold()]
    texts = [text for _, text, _ in context.labeled_rows[-HELD_OUT_ESSAY_COUNT:]]
    yield [PRECISION_TABLE_HEADER, compare_precisions(context.directory / "best-train", texts)]


@dataclass
class TrainingJobs:
    """Commands that train one trait. Each writes to `context.directory`/`recipe`-SUBCOMMAND, and returns a table row.

    Attributes:
        context: The shared inputs.
        recipe: A key of `RECIPES`.
        max_essay_count: The number of essays to use, if there are that many. A fold trains on three fifths of them.
    """

    context: BenchmarkContext
    recipe: str
    max_essay_count: int

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        """The labeled essays."""
        return self.context.labeled_rows[:-HELD_OUT_ESSAY_COUNT][: self.max_essay_count]

    @cached_property
    def _paper_estimate(self) -> tuple[float, EncoderSpec]:
        split_rows = zip(self.rows, cycle(SPLIT_CYCLE), strict=False)
        return _estimate_paper_recipe_seconds([text for (_, text, _), split in split_rows if split == "train"])

    def format_paper_row(self) -> list[str]:
        """Return the estimate for one fold with the paper's recipe."""
        return ["one fold with the paper's recipe, estimated", f"{len(self.rows):,}", f"{self._paper_estimate[0]:,.0f}"]

    def time_fold(self) -> list[str]:
        """Run `tat train` on one fold."""
        fold_rows = [(row[0], 0, split) for row, split in zip(self.rows, cycle(SPLIT_CYCLE), strict=False)]
        folds_path = self.context.write_csv("folds.csv", ["essay_id", "fold", "split"], fold_rows)
        return self._time_job("train", 1, "--folds", folds_path, "--fold", 0)

    def time_cross_validation(self) -> list[str]:
        """Run `tat crossval`. Call `time_fold` first, as only its output states the encoder's depth."""
        return self._time_job("crossval", FOLD_COUNT)

    def _time_job(self, subcommand: str, fold_count: int, *options: object) -> list[str]:
        measurement = time_command(
            *(subcommand, "--data", self.context.write_csv("labeled.csv", LABELED_COLUMNS, self.rows)),
            *("--traits", "mark", "--scale", LABEL_SCALE, "--recipe", self.recipe),
            *("--output", self.context.directory / f"{self.recipe}-{subcommand}", *options),
        )
        paper_seconds, paper_spec = self._paper_estimate
        encoder_config = read_config_dict(self.context.directory / f"{self.recipe}-train")["encoder_config"]
        spec = EncoderSpec.from_config(encoder_config, self.context.encoder_spec.precision)
        speedup = format_speedup(paper_seconds * fold_count / measurement.seconds, spec, paper_spec)
        job = f"`tat {subcommand}` with `{self.recipe}`, {'one fold' if fold_count == 1 else f'{fold_count} folds'}"
        return _format_row(job, len(self.rows), measurement, speedup)


def _format_row(job: str, essay_count: int, measurement: CommandMeasurement, speedup: str = "") -> list[str]:
    return [job, f"{essay_count:,}", f"{measurement.seconds:.0f}", speedup, f"{measurement.peak_megabytes:,.0f}"]


def _estimate_paper_recipe_seconds(texts: Sequence[str]) -> tuple[float, EncoderSpec]:
    """Scale the faster of two steps to all epochs, excluding padding and validation. Also return the encoder's spec."""
    model, recipe = BaselineModel().train(), RECIPES["roberta-tat"]
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5)

    def run_training_step(batch: Sequence[str]) -> None:
        model(**tokenize_texts(batch)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    run_training_step(texts[:1])  # warm-up
    median_length_batch = sorted(texts, key=len)[len(texts) // 2 :][: recipe.batch_size]
    step_seconds = time_call(run_training_step, median_length_batch, repeat_count=2)
    seconds_per_token = step_seconds / tokenize_texts(median_length_batch).input_ids.numel()
    return seconds_per_token * recipe.epochs * int(tokenize_texts(texts).attention_mask.sum()), model.spec
