"""The steady-state throughput of `tat score`, compared with the peers and with the matrix multiplication's limit.

The peers are timed on the encoder alone, on the windows that essay-tat builds. `tat score` also reads, tokenizes, flags
and writes the essays, so the comparison favors the peers.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import cycle, islice
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

import essay_tat
from backends_tat import WindowInputs
from benchmarks.speed.context import MODEL_NAME, BenchmarkContext, get_encoder_spec, sample_by_length
from benchmarks.speed.matmul import count_flops_per_token, measure_peak_flops
from benchmarks.speed.peer_models import export_onnx, quantize_onnx
from benchmarks.speed.peers import (
    BaselineModel,
    Peer,
    create_onnxruntime_peers,
    create_openvino_peers,
    create_transformers_peers,
    select_fastest_peer,
)
from benchmarks.speed.timing import EncoderSpec, format_speedup
from benchmarks.tables import TableRows
from essays_tat import TokenizedEssay
from onednn_tat import has_native_bf16
from outputs_tat import EncodedEssay
from pipeline_tat import EssayScoringPipeline
from windowing_tat import TokenSequence

JOB_SECONDS = {"auto": 50, "fp32": 15}  # by `--precision`: the approximate time that the job spends in the encoder
LENGTH_QUANTILE_COUNT = 5
CALIBRATION_ESSAY_COUNT = 16
COMPARISON_ESSAY_COUNT = 30
MAX_RAW_CHANGE = 0.01  # of a trait's range
OWN_RUNTIME = "essay-tat"


@dataclass(frozen=True)
class JobResult:
    """The measurements of one large `tat score` job.

    Attributes:
        spec: The encoder that it ran.
        essay_count: The number of essays.
        mean_token_count: Their mean length.
        throughput: Its essays per second, excluding start-up.
        peer_throughputs: Each peer's essays per second at that length, measured while the job was suspended.
        flops: Its operations per second in the encoder's linear layers.
        peak_flops: The CPU's operations per second in one matrix multiplication, at the same precision.
    """

    spec: EncoderSpec
    essay_count: int
    mean_token_count: float
    throughput: float
    peer_throughputs: dict[Peer, float]
    flops: float
    peak_flops: float


def measure_scoring(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the throughput of each peer and of `tat score`, and then the main ratios.

    Raises:
        SystemExit: If essay-tat would not run on the CPU.
    """
    if (device := context.scorer.device).type != "cpu":
        raise SystemExit(f"The peers run on the CPU, but essay-tat would use {device}. Set CUDA_VISIBLE_DEVICES=-1.")
    scorers = {"auto": context.scorer}
    if context.encoder_spec.precision != "fp32":
        scorers["fp32"] = essay_tat.load(MODEL_NAME, "fp32")
    fp32_scorer = scorers.get("fp32", context.scorer)
    quantile_texts = sorted(sample_by_length(context.short_texts, LENGTH_QUANTILE_COUNT), key=len)
    windows = list(_iter_windows(fp32_scorer, quantile_texts))

    with ExitStack() as stack:
        stack.enter_context(context.scorer.model.assume_constant_weights())  # as in a job

        def select_peers(candidate_groups: Iterator[Iterator[Peer]]) -> list[Peer]:
            peers = [select_fastest_peer(candidates, windows[len(windows) // 2]) for candidates in candidate_groups]
            for peer in peers:
                stack.callback(peer.close)
            return peers

        baseline_peers = select_peers(_iter_baseline_candidates(context))
        own_encoder_peers = select_peers(_iter_own_encoder_candidates(context, fp32_scorer))
        own_encoder_peers += [_create_own_peer(scorer.model) for scorer in reversed(scorers.values())]
        raw_changes = _measure_raw_changes(context, fp32_scorer, own_encoder_peers)
        peers = [*baseline_peers, *own_encoder_peers]
        jobs = [_run_job(context, scorer, precision, peers, windows) for precision, scorer in scorers.items()]
    yield _build_throughput_table(jobs, raw_changes)
    yield _build_ratio_table(jobs, baseline_peers, raw_changes)


def _create_runtime_candidates(encoder: Any, context: BenchmarkContext) -> list[Iterator[Peer]]:
    """Return the configurations of ONNX Runtime and of OpenVINO for `encoder`, in each floating-point precision."""
    model_path = export_onnx(encoder, context.cache_directory)
    spec = EncoderSpec.from_config(encoder.config.to_dict(), "fp32")
    groups = [create_onnxruntime_peers(model_path, spec), create_openvino_peers(model_path, spec)]
    if has_native_bf16():
        groups.append(create_openvino_peers(model_path, replace(spec, precision="bf16")))
    return groups


def _iter_baseline_candidates(context: BenchmarkContext) -> Iterator[Iterator[Peer]]:
    """Yield the configurations of each runtime for roberta-base. The first is transformers in fp32."""
    yield create_transformers_peers(model := BaselineModel())
    if has_native_bf16():
        yield create_transformers_peers(BaselineModel(torch.bfloat16))
    yield from _create_runtime_candidates(model.encoder, context)


def _iter_own_encoder_candidates(
    context: BenchmarkContext, fp32_scorer: EssayScoringPipeline
) -> Iterator[Iterator[Peer]]:
    """Yield the configurations of each runtime for the model's own encoder, in each precision."""
    encoder, int8_spec = fp32_scorer.model.roberta, replace(context.encoder_spec, precision="int8")
    yield from _create_runtime_candidates(encoder, context)
    calibration_windows = _iter_windows(fp32_scorer, context.short_texts[-CALIBRATION_ESSAY_COUNT:])
    onnx_path, openvino_path = quantize_onnx(export_onnx(encoder, context.cache_directory), calibration_windows)
    yield create_onnxruntime_peers(onnx_path, int8_spec)
    yield create_openvino_peers(openvino_path, int8_spec)


def _create_own_peer(model: Any) -> Peer:
    """Return the back end that `model` selects. Its distance from `tat score` is the cost of everything else."""

    def compute_states(windows: Sequence[WindowInputs]) -> list[Tensor]:
        return [output.last_hidden_state for output in model.encode_windows(windows)]

    return Peer(OWN_RUNTIME, "encoder only", get_encoder_spec(model), compute_states)


@torch.no_grad()
def _encode_texts(scorer: EssayScoringPipeline, texts: Sequence[str]) -> list[EncodedEssay]:
    essays = [TokenSequence(TokenizedEssay.from_text(scorer.tokenizer, text).ids) for text in texts]
    return scorer.model.encode_essays(essays)


def _iter_windows(scorer: EssayScoringPipeline, texts: Sequence[str]) -> Iterator[WindowInputs]:
    for essay in _encode_texts(scorer, texts):
        yield from essay.windows


@torch.no_grad()
def _measure_raw_changes(
    context: BenchmarkContext, fp32_scorer: EssayScoringPipeline, peers: Sequence[Peer]
) -> dict[Peer, float]:
    """Return the largest change in `raw` from fp32, as a fraction of the trait's range, with each peer as back end."""
    model, texts = fp32_scorer.model, context.short_texts[: context.scale_count(COMPARISON_ESSAY_COUNT)]
    spans, essays = (
        torch.tensor([trait.span for trait in model.config.rubric.traits]),
        _encode_texts(fp32_scorer, texts),
    )

    def compute_raw_fractions(encoded_essays: Sequence[EncodedEssay]) -> Tensor:
        return torch.stack([model.compute_score_terms(essay).scores for essay in encoded_essays]) / spans

    def measure_change(peer: Peer) -> float:
        outputs = iter(peer.encode_windows([window for essay in essays for window in essay.windows]))
        peer_essays = [replace(essay, outputs=list(islice(outputs, len(essay.windows)))) for essay in essays]
        return float((compute_raw_fractions(peer_essays) - compute_raw_fractions(essays)).abs().max())

    return {peer: measure_change(peer) for peer in peers}


def _run_job(
    context: BenchmarkContext,
    scorer: EssayScoringPipeline,
    precision: str,
    peers: Sequence[Peer],
    windows: Sequence[WindowInputs],
) -> JobResult:
    """Time `tat score --precision`. In each pause, time the peers on the next of `windows`.

    The job in fp32 is compared only with the peers in fp32.
    """
    model, spec = scorer.model, get_encoder_spec(scorer.model)
    peers = [peer for peer in peers if precision in ("auto", peer.spec.precision)]
    durations: dict[Peer, list[list[float]]] = {peer: [[] for _ in windows] for peer in peers}
    window_indices = cycle(range(len(windows)))

    def time_peers() -> None:
        index = next(window_indices)
        for peer in peers:
            durations[peer][index].append(peer.time_window(windows[index]))

    seconds_per_essay = _create_own_peer(model).time_window(windows[len(windows) // 2])
    texts = context.short_texts[: 1 + context.scale_count(JOB_SECONDS[precision] / seconds_per_essay)]
    throughput = context.measure_score_throughput(texts, "--precision", precision, on_pause=time_peers)
    while not all(durations[peers[0]]):  # the job was too short to pause once for each window
        time_peers()

    mean_token_count = fmean(context.count_tokens(texts))
    essays_per_pass = sum(len(window["input_ids"]) for window in windows) / mean_token_count
    peer_throughputs = {peer: essays_per_pass / sum(map(fmean, durations[peer])) for peer in peers}
    flops = throughput * mean_token_count * count_flops_per_token(model.roberta)
    peak_flops = measure_peak_flops(model)
    return JobResult(spec, len(texts), mean_token_count, throughput, peer_throughputs, flops, peak_flops)


def _build_throughput_table(jobs: Sequence[JobResult], raw_changes: dict[Peer, float]) -> TableRows:
    """Return a row for each peer and each job. The first job is the one at the default precision."""
    rows = [
        [
            *("runtime", "layers × width", "precision", f"essays/s at {jobs[0].mean_token_count:.0f} tokens"),
            "largest change in `raw`, % of range",
            *(f"speedup of `tat score`, {job.spec}" for job in jobs),
        ]
    ]
    for peer, throughput in jobs[0].peer_throughputs.items():
        rows.append(
            [
                *(f"{peer.runtime}, {peer.setting}", peer.spec.shape, peer.spec.precision),
                f"{throughput:.1f}",
                f"{100 * raw_changes[peer]:.2f}" if peer in raw_changes else "",
                *(
                    f"{job.throughput / job.peer_throughputs[peer]:.2f}×" if peer in job.peer_throughputs else ""
                    for job in jobs
                ),
            ]
        )
    for job in reversed(jobs):
        throughput = job.throughput * job.mean_token_count / jobs[0].mean_token_count
        label = f"`tat score`, {job.essay_count:,} essays"
        rows.append([label, job.spec.shape, job.spec.precision, f"{throughput:.1f}"])
    return rows


def _build_ratio_table(
    jobs: Sequence[JobResult], baseline_peers: Sequence[Peer], raw_changes: dict[Peer, float]
) -> TableRows:
    """Compare the first job with the fastest peer of each kind, and every job with the matrix multiplication."""
    own_encoder_peers = [peer for peer in raw_changes if peer.runtime != OWN_RUNTIME]
    peers_by_label = {
        "stock transformers": baseline_peers[:1],
        f"the fastest {baseline_peers[0].spec.layer_count}-layer peer": baseline_peers,
        f"its own encoder on the fastest runtime within {MAX_RAW_CHANGE:.0%}": [
            peer for peer in own_encoder_peers if raw_changes[peer] <= MAX_RAW_CHANGE
        ],
        "its own encoder on the fastest runtime at any error": own_encoder_peers,
    }
    rows, default_job = [["`tat score` against", "reference", "ratio"]], jobs[0]
    for label, peers in peers_by_label.items():
        peer = max(peers, key=default_job.peer_throughputs.__getitem__)
        speedup = default_job.throughput / default_job.peer_throughputs[peer]
        ratio = format_speedup(speedup, default_job.spec, peer.spec, decimals=2)
        rows.append([label, f"{peer.runtime}, {peer.spec}", ratio])
    for job in jobs:
        label, reference = f"the matrix product's limit in {job.spec.precision}", f"{job.peak_flops / 1e9:.0f} GFLOP/s"
        rows.append([label, reference, f"{job.flops / job.peak_flops:.2f}× ({job.spec})"])
    return rows
