"""The time to score small inputs through each interface."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, pipeline

import essay_tat
from benchmarks.speed.context import CLASS_SIZE, MODEL_NAME, BenchmarkContext, sample_by_length
from benchmarks.speed.timing import time_call
from benchmarks.tables import TableRows
from handler import EndpointHandler

LONG_ESSAY_COUNT = 5
PASS_COUNT = 2  # each pass times every in-process interface, and each one's best pass is reported

type ScoreFunction = Callable[[list[str]], object]


def measure_interfaces(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the seconds that each interface takes for one essay, a class and a few essays of several windows."""
    workloads = (
        sample_by_length(context.short_texts, 1),
        sample_by_length(context.short_texts, context.scale_count(CLASS_SIZE)),
        sample_by_length(context.long_texts, context.scale_count(LONG_ESSAY_COUNT)),
    )

    def time_workloads(score_texts: ScoreFunction) -> list[float]:
        score_texts(workloads[0])  # warm-up: this interface's threads start, and the previous one's stop spinning
        return [time_call(score_texts, texts) for texts in workloads]

    scorers = _load_in_process_scorers(context)
    passes = [list(map(time_workloads, scorers.values())) for _ in range(PASS_COUNT)]
    seconds = dict(zip(scorers, np.min(passes, 0).tolist(), strict=True))
    seconds["app over HTTP, with feedback, a report and gradebooks"] = time_workloads(
        lambda texts: context.app.score_file(context.write_essays(texts))
    )
    seconds["`tat score`, with start-up"] = [
        context.time_command_on_texts("score", texts).seconds for texts in workloads
    ]
    headers = (f"{len(texts)} of {np.mean(context.count_tokens(texts)):.0f} tokens" for texts in workloads)
    rows = ([label, *(f"{value:.2f}" for value in values)] for label, values in seconds.items())
    yield [[f"seconds, {context.encoder_spec}", *headers], *rows]


def _load_in_process_scorers(context: BenchmarkContext) -> dict[str, ScoreFunction]:
    """Return a function for each of essay-tat's Python interfaces, by its row label."""
    checkpoint = str(context.directory / "checkpoint")
    essay_tat.export(MODEL_NAME, checkpoint)
    remote_code_options: dict[str, Any] = {"trust_remote_code": True}
    model = AutoModel.from_pretrained(checkpoint, **remote_code_options)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint, **remote_code_options)
    handler = EndpointHandler(checkpoint)
    return {
        "`essay_tat.load`": context.scorer,
        "`pipeline`": pipeline(model=checkpoint, **remote_code_options),
        "`AutoModel`": torch.no_grad()(lambda texts: model(**tokenizer(texts, padding=True, return_tensors="pt"))),
        "handler": lambda texts: handler({"inputs": texts}),
    }
