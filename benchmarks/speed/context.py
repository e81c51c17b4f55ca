"""The inputs that the parts of the speed benchmark share: essays, the model, the app and a temporary directory."""

import csv
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

import torch

import essay_tat
from benchmarks.speed.app_client import AppClient, start_app
from benchmarks.speed.timing import CommandMeasurement, EncoderSpec, time_command
from data_tat.essays import Essay, read_essays
from data_tat.labels import compute_fingerprint
from essay_tat.checkpoints.loading import read_built_in
from essay_tat.resources import DEFAULT_MODEL
from pipeline_tat import EssayScoringPipeline

MODEL_NAME = DEFAULT_MODEL
CLASS_SIZE = 30  # essays
MAX_PEER_TOKENS = 512  # transformers truncates longer essays
TEXT_POOL_SIZE = 3000  # the essays that `short_texts` and `long_texts` divide between them
LABELED_PROMPT, LABEL_SCALE = "6", "0-4"
LABELED_COLUMNS = ("id", "essay", "mark")
PRECISION_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16", torch.int8: "int8"}


def sample_by_length(texts: Sequence[str], count: int) -> list[str]:
    """Select texts at evenly spaced length quantiles, so that the sample has the length distribution of `texts`.

    Args:
        texts: The population.
        count: The sample size.

    Returns:
        The sample, in a seeded random order.
    """
    sorted_texts = sorted(texts, key=len)
    sample = [sorted_texts[(2 * index + 1) * len(texts) // (2 * count)] for index in range(count)]
    return Random(0).sample(sample, count)


def get_encoder_spec(model: Any) -> EncoderSpec:
    """Return the depth of an essay-tat model's encoder, and the precision that it scores in on this machine."""
    return EncoderSpec.from_config(model.config.encoder_config, PRECISION_NAMES[model.compute_dtype])


@dataclass
class BenchmarkContext:
    """The shared inputs, each of which is created on first use.

    Attributes:
        asap_path: ASAP's training_set_rel3.tsv.
        directory: An empty temporary directory.
        cache_directory: Keeps the peers' exported models between runs.
        size_multiplier: The factor that `scale_count` applies.
    """

    asap_path: str
    directory: Path
    cache_directory: Path
    size_multiplier: float = 1.0
    _exit_stack: ExitStack = field(default_factory=ExitStack, init=False)

    def close(self) -> None:
        """Stop the app, if it was started."""
        self._exit_stack.close()

    def scale_count(self, count: float) -> int:
        """Return a default essay count or duration times `size_multiplier`, rounded up."""
        return math.ceil(count * self.size_multiplier)

    @cached_property
    def essays(self) -> list[Essay]:
        """The essays of prompts 1 to 6 that the model was not fitted on, in a seeded random order.

        Training on any other would not use the model as its prior, so it would not do the work that it does for a user.
        """
        training_fingerprints = read_built_in(MODEL_NAME)[2] or frozenset()
        essays = [
            essay
            for essay in read_essays([self.asap_path], "essay", "essay_id")
            if int(essay.cells["essay_set"]) < 7 and essay.text and len(essay.text.split()) > 5
            if compute_fingerprint(essay.text) not in training_fingerprints
        ]
        return Random(0).sample(essays, len(essays))

    @cached_property
    def labeled_rows(self) -> list[tuple[str, str, str]]:
        """The `LABELED_COLUMNS` of the essays of `LABELED_PROMPT`. Their labels are on `LABEL_SCALE`."""
        essays = (essay for essay in self.essays if essay.cells["essay_set"] == LABELED_PROMPT)
        return [(essay.id, essay.text or "", essay.cells["domain1_score"]) for essay in essays]

    @cached_property
    def scorer(self) -> EssayScoringPipeline:
        """The model, at its default precision."""
        return essay_tat.load(MODEL_NAME)

    @property
    def encoder_spec(self) -> EncoderSpec:
        """The depth and precision of `scorer`."""
        return get_encoder_spec(self.scorer.model)

    @cached_property
    def app(self) -> AppClient:
        """A running `tat app`, which has loaded its models."""
        app = self._exit_stack.enter_context(start_app(self.directory / "app"))
        app.score_file(self.write_csv("warm-up.csv", ["id", "essay"], [(0, self.essays[0].text)]))
        return app

    @cached_property
    def _texts_with_token_counts(self) -> list[tuple[str, int]]:
        texts = [essay.text or "" for essay in self.essays[: self.scale_count(TEXT_POOL_SIZE)]]
        return list(zip(texts, self.count_tokens(texts), strict=True))

    @cached_property
    def short_texts(self) -> list[str]:
        """The essays of at most `MAX_PEER_TOKENS` tokens."""
        return [text for text, token_count in self._texts_with_token_counts if token_count <= MAX_PEER_TOKENS]

    @cached_property
    def long_texts(self) -> list[str]:
        """The essays of more than `MAX_PEER_TOKENS` tokens."""
        return [text for text, token_count in self._texts_with_token_counts if token_count > MAX_PEER_TOKENS]

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Return the number of tokens in each of `texts`, including special tokens."""
        return list(map(len, self.scorer.tokenizer(list(texts))["input_ids"]))

    def write_csv(self, file_name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
        """Write `header` and `rows` to `file_name` in `directory`, and return the file's path."""
        with (path := self.directory / file_name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([header, *rows])
        return path

    def write_essays(self, texts: Sequence[str]) -> Path:
        """Write `texts` to a CSV file with the columns `id` and `essay`, and return its path."""
        return self.write_csv("essays.csv", ["id", "essay"], enumerate(texts))

    def time_model_command(
        self, subcommand: str, *arguments: object, on_pause: Callable[[], object] | None = None
    ) -> CommandMeasurement:
        """Measure a `tat` command on the model `MODEL_NAME`. The other parameters are those of `time_command`."""
        return time_command(subcommand, "--model", MODEL_NAME, *arguments, on_pause=on_pause)

    def time_command_on_texts(
        self, subcommand: str, texts: Sequence[str], *options: str, on_pause: Callable[[], object] | None = None
    ) -> CommandMeasurement:
        """Measure a `tat` command that reads a CSV file of essays and writes JSONL.

        Args:
            subcommand: "score", "explain" or "feedback".
            texts: The essays.
            *options: Further command-line arguments.
            on_pause: See `time_process`.

        Returns:
            The wall time and the peak memory.
        """
        arguments = self.write_essays(texts), "--text-column", "essay", "--output", self.directory / "out.jsonl"
        return self.time_model_command(subcommand, *arguments, *options, on_pause=on_pause)

    def measure_score_throughput(
        self, texts: Sequence[str], *options: str, on_pause: Callable[[], object] | None = None
    ) -> float:
        """Measure `tat score` in steady state: its time for `texts`, less its best time for one of median length.

        Args:
            texts: The essays, which should take several times as long as start-up.
            *options: Further command-line arguments.
            on_pause: See `time_process`. Timing a competitor in it exposes both to the same drift in CPU speed.

        Returns:
            Essays per second.
        """
        median_texts = sample_by_length(texts, 1)
        startup_seconds = min(self.time_command_on_texts("score", median_texts, *options).seconds for _ in range(2))
        seconds = self.time_command_on_texts("score", texts, *options, on_pause=on_pause).seconds
        return (len(texts) - 1) / (seconds - startup_seconds)
