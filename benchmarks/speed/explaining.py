"""The time of each explanation method, compared with Captum and `shap` on the baseline model."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import shap
import torch
from captum.attr import IntegratedGradients
from sklearn.linear_model import RidgeCV
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import essay_tat
from benchmarks.speed.context import CLASS_SIZE, BenchmarkContext, sample_by_length
from benchmarks.speed.peers import BaselineModel, load_tokenizer, tokenize_texts
from benchmarks.speed.timing import format_speedup, time_call
from benchmarks.tables import TableRows
from essay_tat.explaining.integrated_gradients import ESSAY_TOLERANCE
from pipeline_tat import PIPELINE_METHODS

EVIDENCE_PASS_COUNT = 4
CAPTUM_STEP_COUNTS = (8, 16, 32, 64)
READOUT_TRAINING_SIZE = 40  # essays
SHAP_DEFAULT_CALL_COUNT = 500
SHAP_TIMED_CALL_COUNT = 40
ATTRIBUTION_QUANTILE_STRIDE = 5  # so that a single essay is at the 10th percentile of length


def measure_evidence(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the time of the methods that need only the forward pass, for a class, through each interface."""
    texts, scorer = sample_by_length(context.short_texts, context.scale_count(CLASS_SIZE)), context.scorer
    scorer(texts)  # warm-up
    passes = [
        [time_call(partial(scorer, method=method), texts) for method in (None, *PIPELINE_METHODS)]
        for _ in range(EVIDENCE_PASS_COUNT)
    ]
    scoring_seconds, *method_seconds = np.mean(passes, 0)
    rows = [
        ["method", "essays", "Python, seconds", "time relative to scoring", "`tat explain`, seconds", "app, seconds"]
    ]
    for method, seconds in zip(PIPELINE_METHODS, method_seconds, strict=True):
        values = seconds, seconds / scoring_seconds, *_time_command_and_app(context, texts, method)
        rows.append([method, str(len(texts)), *(f"{value:.2f}" for value in values)])
    yield rows


def measure_attributions(context: BenchmarkContext, method: str) -> Iterator[TableRows]:
    """Yield the time of `method`, "ig" or "shap", for single essays, and that of Captum or `shap` on the baseline."""
    baseline = BaselineModel(trait_count=len(context.scorer.model.config.traits)).requires_grad_(False)
    if method == "ig":
        _fit_readout(context, baseline)
    rows = [
        [
            *("method", "tokens", "Python, seconds", "Captum or `shap` on transformers, seconds", "speedup"),
            *("`tat explain`, seconds", "app, seconds"),
        ]
    ]
    explain_text = partial(essay_tat.explain, model=context.scorer, method=method)
    explain_text("Import and compile it first.")  # warm-up
    quantile_texts = sample_by_length(context.short_texts, ATTRIBUTION_QUANTILE_STRIDE * context.scale_count(1))
    for index, text in enumerate(sorted(quantile_texts, key=len)[::ATTRIBUTION_QUANTILE_STRIDE]):
        seconds = time_call(explain_text, text)
        baseline_seconds, has_converged = (
            _estimate_captum_seconds(baseline, text)
            if method == "ig"
            else (_estimate_shap_seconds(baseline, text), True)
        )
        bound_prefix = "" if has_converged else "over "
        speedup = format_speedup(baseline_seconds / seconds, context.encoder_spec, baseline.spec)
        row = [method, str(context.count_tokens([text])[0]), f"{seconds:.1f}"]
        row += [f"{bound_prefix}{baseline_seconds:.0f}", f"{bound_prefix}{speedup}"]
        if index == 0:  # the other interfaces are timed on the shortest essay only
            row += [f"{value:.1f}" for value in _time_command_and_app(context, [text], method)]
        rows.append(row)
    yield rows


def _time_command_and_app(context: BenchmarkContext, texts: Sequence[str], method: str) -> tuple[float, float]:
    command_seconds = context.time_command_on_texts("explain", texts, "--method", method).seconds
    return command_seconds, time_call(context.app.score_file, context.write_essays(texts), method)


def _fit_readout(context: BenchmarkContext, model: BaselineModel) -> None:
    """Fit the readout to essay-tat's scores as fractions of their ranges, so that `ESSAY_TOLERANCE` applies to both."""
    texts = sample_by_length(context.short_texts, context.scale_count(READOUT_TRAINING_SIZE))
    pooled_states = torch.cat([model.compute_pooled_states(**tokenize_texts([text])) for text in texts])
    traits, records = context.scorer.model.config.rubric.traits, context.scorer(texts)
    targets = [[record["scores"][trait.name]["raw"] / trait.span for trait in traits] for record in records]
    model.readout.weight.copy_(torch.tensor(RidgeCV().fit(pooled_states, targets).coef_))


def _estimate_captum_seconds(model: BaselineModel, text: str) -> tuple[float, bool]:
    """Return the seconds for all traits, each at the fewest steps within `ESSAY_TOLERANCE`, and whether all met it."""
    embeddings = model.encoder.get_input_embeddings()(tokenize_texts([text]).input_ids)  # (1, tokens, hidden)
    reference_embeddings = embeddings.clone()
    reference_embeddings[:, 1:-1] = 0

    def score_embeddings(inputs_embeds: Tensor) -> Tensor:
        return model.readout(model.compute_pooled_states(inputs_embeds=inputs_embeds))

    def compute_completeness_errors(step_count: int) -> Tensor:
        """Return Captum's errors, of shape (traits,). Forward-mode derivatives give all traits in one pass per step."""
        nodes, weights = np.polynomial.legendre.leggauss(step_count)  # Captum's default rule, on [-1, 1]
        direction = embeddings - reference_embeddings
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no forward-mode derivative
            path_points = (reference_embeddings.lerp(embeddings, (node + 1) / 2) for node in nodes.tolist())
            derivatives = torch.cat(
                [torch.func.jvp(score_embeddings, (point,), (direction,))[1] for point in path_points]
            )
        integrals = torch.tensor(weights / 2).float() @ derivatives
        return (integrals - score_embeddings(embeddings) + score_embeddings(reference_embeddings))[0]

    required_steps = torch.full([model.readout.out_features], torch.inf)
    for step_count in CAPTUM_STEP_COUNTS:
        if required_steps.isinf().any():
            is_within_tolerance = compute_completeness_errors(step_count).abs() <= ESSAY_TOLERANCE
            required_steps[required_steps.isinf() & is_within_tolerance] = step_count

    timed_step_count, max_step_count = CAPTUM_STEP_COUNTS[0], CAPTUM_STEP_COUNTS[-1]
    run_captum = partial(
        IntegratedGradients(score_embeddings).attribute, target=0, n_steps=timed_step_count, internal_batch_size=4
    )
    seconds_per_step = time_call(run_captum, embeddings, reference_embeddings) / timed_step_count
    total_step_count = float(required_steps.clamp(max=max_step_count).sum())
    return seconds_per_step * total_step_count, bool(required_steps.isfinite().all())


def _estimate_shap_seconds(model: BaselineModel, text: str) -> float:
    """Return the seconds of the model calls that `shap` makes by default for all traits, scaled from a few calls."""
    call_count, model_seconds = 0, 0.0

    def score_texts(texts: Sequence[str]) -> object:
        nonlocal call_count, model_seconds
        start_time = time.perf_counter()
        scores = model(**tokenize_texts(list(map(str, texts))))[:, 0].numpy()
        model_seconds += time.perf_counter() - start_time
        call_count += len(texts)
        return scores

    shap.Explainer(score_texts, load_tokenizer(), silent=True)([text], max_evals=SHAP_TIMED_CALL_COUNT)
    return model.readout.out_features * SHAP_DEFAULT_CALL_COUNT * model_seconds / call_count
