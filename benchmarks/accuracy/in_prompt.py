"""Accuracy of the default recipe on a corpus that it is trained on. The prior has seen these essays, so it is off."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import essay_tat
from benchmarks.accuracy.corpora import Corpora, compute_mean_qwk
from benchmarks.tables import TableRows
from data_tat.labels import LabeledEssays
from essay_tat.builtin.general_corpora import ASAP2, ELLIPSE
from essay_tat.training.cross_validation import CrossValidator
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.length_baseline import LengthBaselineTrainer
from essay_tat.training.recipes import Settings
from essay_tat.training.result_files import SUMMARY_FILE
from essay_tat.training.resume import ResumeCache
from evaluate_tat.agreement import FloatArray


def build_asap_table(corpora: Corpora, settings: Settings, output_directory: Path) -> TableRows:
    """Run `crossval` on each ASAP prompt, unless `output_directory` has its results, and return the mean QWKs."""
    metrics = []
    for prompt, essays in corpora.asap.items():
        directory = output_directory / f"asap{prompt}"
        if not (directory / SUMMARY_FILE).exists():
            essay_tat.crossval(essays, directory, settings)
        summary = json.loads((directory / SUMMARY_FILE).read_text(encoding="utf-8"))
        metrics.append(np.array([summary["mean"][key] for key in ("qwk", "length_qwk")], dtype=float))  # null is NaN
    columns = np.vstack([metrics, np.mean(metrics, axis=0)]).T
    rows = [
        [name, *(f"{qwk:.3f}" for qwk in qwks)] for name, qwks in zip(("QWK", "length alone"), columns, strict=True)
    ]
    return [["trained on the prompt", *(f"P{prompt}" for prompt in corpora.asap), "mean"], *rows]


def build_split_table(corpora: Corpora, settings: Settings, results: ResumeCache) -> TableRows:
    """Train on each train split, and return the QWK on its test split, pooled over prompts."""
    rows = [["train split to test split", "training essays", "QWK", "length alone"]]
    for name, test in ((ELLIPSE, corpora.ellipse_test), (ASAP2, corpora.asap2_test)):
        train = corpora.train_splits[name]
        qwks = results.get_or_compute(f"split-{name}-{len(train.ids)}", partial(_measure_split, train, test, settings))
        rows.append([name, f"{len(train.ids):,}", *(f"{qwk:.3f}" for qwk in qwks)])
    return rows


def _measure_split(train: LabeledEssays, test: LabeledEssays, settings: Settings) -> FloatArray:
    """Return the mean QWK on `test` of the model that `tat train` would save, and that of the length baseline."""
    experiment = prepare_experiment(train, replace(settings, folds=None))
    texts = [*train.texts, *experiment.perturbed_examples.texts, *test.texts]
    cache_directory = Path(settings.cache) if settings.cache else None
    with FeatureCache(texts, experiment.encoder, experiment.device, cache_directory) as features:
        context = CrossValidator(experiment, features, settings.seed, lambda: None).context
        trainers = experiment.trainer_class(context), LengthBaselineTrainer(context)
        predictors = (trainer.fit(np.arange(len(train.ids)), None, "all") for trainer in trainers)
        return np.array([compute_mean_qwk(test, predictor.predict(test.texts)) for predictor in predictors])
