"""Time scoring on a GPU against stock roberta-base in fp16. Every time includes tokenizing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

from benchmarks.speed.context import MAX_PEER_TOKENS, BenchmarkContext
from benchmarks.speed.timing import EncoderSpec, time_call
from benchmarks.tables import TableRows
from essay_tat.checkpoints.encoders import download_encoder
from pipeline_tat import EssayScoringPipeline

ESSAY_COUNT = 10_000
TRIAL_ESSAY_COUNT = 1024  # for warming up, for choosing a batch size, and for the configurations without workers
STOCK_BATCH_SIZES = (8, 16, 32, 64, 128, 256)
REPEAT_COUNT = 2

ScoreFunction = Callable[[Sequence[str]], object]


def measure_gpu(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the throughputs of the default model and of stock roberta-base, and the errors of half precision.

    Raises:
        SystemExit: If there is no usable GPU.
    """
    scorer, directory = context.scorer, download_encoder()
    if scorer.device.type == "cpu":
        raise SystemExit("The part gpu needs a GPU that torch can compute on.")
    texts = [essay.text for essay in context.essays if essay.text][: context.scale_count(ESSAY_COUNT)]
    stock_model = AutoModelForSequenceClassification.from_pretrained(directory, dtype=torch.float16)
    yield compare_throughputs(scorer, stock_model.to(scorer.device), AutoTokenizer.from_pretrained(directory), texts)
    yield compare_raw_scores(scorer, texts[:TRIAL_ESSAY_COUNT])


@torch.inference_mode()
def _run_stock_loop(model: Any, tokenizer: Any, texts: Sequence[str], batch_size: int) -> list[list[float]]:
    """Score in batches of similar length. The tokenizer works on the next batch while the GPU runs this one."""
    sorted_texts, logits = sorted(texts, key=len), []
    for start in range(0, len(texts), batch_size):
        batch = sorted_texts[start : start + batch_size]
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=MAX_PEER_TOKENS, return_tensors="pt")
        logits.append(model(**inputs.to(model.device)).logits)
    return torch.cat(logits).tolist()


def _measure_throughput(score_texts: ScoreFunction, texts: Sequence[str]) -> float:
    """Return the essays per second of the fastest run, or 0 if the GPU runs out of memory."""
    try:
        return len(texts) / time_call(score_texts, texts, repeat_count=REPEAT_COUNT)
    except torch.OutOfMemoryError:
        return 0


def compare_throughputs(
    scorer: EssayScoringPipeline, stock_model: Any, stock_tokenizer: Any, texts: Sequence[str]
) -> TableRows:
    """Time `scorer`, and the stock model at its best batch size, both in its pipeline and in a hand-written loop.

    Args:
        scorer: A pipeline on a GPU.
        stock_model: A sequence classifier in fp16, on the same GPU.
        stock_tokenizer: Its tokenizer, which truncates each essay to `MAX_PEER_TOKENS`.
        texts: The essays.
    """
    trial_texts, device = texts[:TRIAL_ESSAY_COUNT], scorer.device
    stock_pipeline: Any = pipeline("text-classification", stock_model, tokenizer=stock_tokenizer, device=device)
    stock_runners: dict[str, Callable[..., object]] = {
        "stock pipeline": partial(stock_pipeline, truncation=True, max_length=MAX_PEER_TOKENS),
        "stock in a loop, sorted by length": partial(_run_stock_loop, stock_model, stock_tokenizer),
    }
    encoders = stock_model, scorer.model.roberta
    stock_spec, spec = (EncoderSpec.from_config(encoder.config.to_dict(), "fp16").shape for encoder in encoders)
    measurements = []
    for name, run_stock in stock_runners.items():
        batch_size = max(
            STOCK_BATCH_SIZES, key=lambda size: _measure_throughput(partial(run_stock, batch_size=size), trial_texts)
        )
        throughput = _measure_throughput(partial(run_stock, batch_size=batch_size), texts)
        measurements.append((f"{name}, batch size {batch_size}", stock_spec, throughput))
    stock_throughputs = [throughput for *_, throughput in measurements]
    measurements += [
        ("essay-tat pipeline", spec, _measure_throughput(scorer, texts)),
        ("the same with `num_workers=0`", spec, _measure_throughput(partial(scorer, num_workers=0), trial_texts)),
    ]
    return [
        ["in fp16", "encoder", "essays/s", "against the stock pipeline", "against the stock loop"],
        *(
            [name, encoder, f"{throughput:,.0f}", *(f"{throughput / stock:.1f}×" for stock in stock_throughputs)]
            for name, encoder, throughput in measurements
        ),
    ]


def compare_raw_scores(scorer: EssayScoringPipeline, texts: Sequence[str]) -> TableRows:
    """Return the largest change in `raw` that precision or batching causes, in points and as a part of the range."""
    config = scorer.model.config

    def compute_raw_scores(precision: str, batch_size: int | None = None) -> torch.Tensor:
        original_precision, config.precision = config.precision, precision
        records = scorer(list(texts), batch_size=batch_size)
        config.precision = original_precision
        rows = [[entry["raw"] for entry in record["scores"].values()] for record in records if record["scores"]]
        return torch.tensor(rows, dtype=torch.float64)

    fp32_scores, fp16_scores = compute_raw_scores("fp32"), compute_raw_scores("auto")
    differences = {
        "fp16 against fp32": fp16_scores - fp32_scores,
        "bf16 against fp32": compute_raw_scores("bf16") - fp32_scores,
        "fp16, batch size 1 against the default": compute_raw_scores("auto", 1) - fp16_scores,
        "fp32, batch size 1 against the default": compute_raw_scores("fp32", 1) - fp32_scores,
    }
    spans = scorer.model.head.score_spans.cpu()
    return [
        ["largest change in `raw`", "points", "of the trait's range"],
        *(
            [name, f"{delta.abs().max():.4f}", f"{(delta.abs() / spans).max():.3%}"]
            for name, delta in differences.items()
        ),
    ]
