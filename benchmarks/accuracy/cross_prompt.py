"""Accuracy on assignments that `general` was refitted without: from no labels, and from a few."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.accuracy.corpora import Corpora, apply_literature_protocol, compute_mean_qwk
from benchmarks.accuracy.few_labels import FewLabelTask
from benchmarks.tables import TableRows
from essay_tat.builtin.general_corpora import ASAP, ELLIPSE, TextFeatures
from essay_tat.builtin.general_head import compute_length_scale, predict_scores
from essay_tat.builtin.general_model import GeneralData, predict_by_length
from essay_tat.training.augmentation import sample_perturbed_examples
from essay_tat.training.prior import MIN_ADAPTATION_LABELS
from essay_tat.training.resume import ResumeCache
from evaluate_tat.agreement import FloatArray

TABLE_ROWS = ((0, None), (5, None), (10, None), (30, None), (10, 30))  # label counts, and any class sizes
COVERAGE_LABEL_COUNTS = (10, 30)
CURVE_LABEL_COUNTS = (0, 3, 5, 10, 30, 100, 300, 1000)
MIN_CURVE_TEST_ESSAYS = 300  # a prompt is on the curve if this many essays remain at the largest label count


@dataclass
class CrossPromptBenchmark:
    """Runs the draws, each at most once.

    Attributes:
        corpora: The essays.
        data: The training data of `general`, whose cache has every text of `corpora` and `get_extra_texts`.
        results: Where each draw's metrics are saved.
        draw_count: The number of draws for up to `MIN_ADAPTATION_LABELS` labels.
        slow_draw_count: The number of draws for more labels, with which the attention is trained too.
    """

    corpora: Corpora
    data: GeneralData
    results: ResumeCache
    draw_count: int
    slow_draw_count: int
    _tasks: dict[str, FewLabelTask] = field(default_factory=dict)

    @staticmethod
    def get_extra_texts(corpora: Corpora) -> list[str]:
        """Return the texts that must be encoded, besides those that `general` is fitted on."""
        texts = [*corpora.asap2_test.texts, *corpora.ellipse_test.texts]
        for essays in corpora.asap.values():
            texts += [*essays.texts, *sample_perturbed_examples(essays, 0).texts]
        return texts

    def _get_task(self, name: str) -> FewLabelTask:
        if name not in self._tasks:
            prior = self.data.exclude_assignment(name).fit_prior()
            if name == ELLIPSE:
                self._tasks[name] = FewLabelTask(self.corpora.ellipse_test, prior, self.data.cache)
            else:
                essays = self.corpora.asap[prompt := int(name.removeprefix(ASAP))]
                examples = sample_perturbed_examples(essays, 0)
                essays = apply_literature_protocol(essays, prompt)
                self._tasks[name] = FewLabelTask(essays, prior, self.data.cache, examples)
        return self._tasks[name]

    def _measure_draws(self, names: Sequence[str], label_count: int, class_size: int | None = None) -> FloatArray:
        """Return the mean of `FewLabelTask.run_draw` over the draws, for each assignment, of shape (names, 3)."""

        def run_draw(name: str, seed: int) -> FloatArray:
            return self._get_task(name).run_draw(label_count, seed, label_count in COVERAGE_LABEL_COUNTS, class_size)

        seeds = range(self.draw_count if label_count <= MIN_ADAPTATION_LABELS else self.slow_draw_count)
        metrics = [
            [
                self.results.get_or_compute(f"{name}-{label_count}-{class_size}-{seed}", partial(run_draw, name, seed))
                for seed in seeds
            ]
            for name in names
        ]
        return np.mean(metrics, axis=1)

    def build_few_label_table(self) -> TableRows:
        """Return each ASAP prompt's QWK, their mean and ELLIPSE's, by the number of labels."""
        names = [f"{ASAP} {prompt}" for prompt in self.corpora.asap]
        summary_columns = ["mean", "length alone", "ranges hold", ELLIPSE, "length alone", "ranges hold"]
        rows = [["marks", *(f"P{prompt}" for prompt in self.corpora.asap), *summary_columns]]
        for label_count, class_size in TABLE_ROWS:
            asap_metrics = self._measure_draws(names, label_count, class_size)
            (ellipse_metrics,) = self._measure_draws([ELLIPSE], label_count, class_size)
            title = f"{label_count}, in a class of {class_size}" if class_size else str(label_count)
            rows.append([title, *(f"{qwk:.3f}" for qwk in asap_metrics[:, 0])])
            for qwk, length_qwk, coverage in (asap_metrics.mean(0), ellipse_metrics):
                rows[-1] += [f"{qwk:.3f}", f"{length_qwk:.3f}", "" if np.isnan(coverage) else f"{coverage:.1%}"]
        return rows

    def build_asap2_table(self) -> TableRows:
        """Return the holistic QWK on each prompt of ASAP 2.0's test split, from a head that never saw the prompt."""
        test_essays = self.corpora.asap2_test

        def measure_prompt(prompt: str) -> FloatArray:
            essays = test_essays.select_rows(np.flatnonzero(np.array(test_essays.prompts) == prompt))
            head, length_scale = self.data.exclude_assignment(prompt).fit_head(), compute_length_scale(essays.texts)
            features = TextFeatures.from_cache(self.data.cache, essays.texts)
            predictions = (predict(head, features, length_scale) for predict in (predict_scores, predict_by_length))
            return np.array([compute_mean_qwk(essays, scores[:, :1]) for scores in predictions])

        metrics = {
            prompt: self.results.get_or_compute(f"unseen-asap2-{index}", partial(measure_prompt, prompt))
            for index, prompt in enumerate(sorted(set(test_essays.prompts or ())))
        }
        metrics["mean"] = np.mean(list(metrics.values()), axis=0)
        rows = [[prompt, *(f"{qwk:.3f}" for qwk in qwks)] for prompt, qwks in metrics.items()]
        return [["unseen ASAP 2.0 prompt", "QWK", "length alone"], *rows]

    def build_learning_curve(self, plot_path: Path) -> TableRows:
        """Plot the mean QWK of the large ASAP prompts against the number of labels, and return it as a table."""
        min_count = max(CURVE_LABEL_COUNTS) + MIN_CURVE_TEST_ESSAYS
        names = [f"{ASAP} {prompt}" for prompt, essays in self.corpora.asap.items() if len(essays.ids) >= min_count]
        qwks, length_qwks, _ = np.array([self._measure_draws(names, count).mean(0) for count in CURVE_LABEL_COUNTS]).T
        tick_labels = [f"{count:,}" for count in CURVE_LABEL_COUNTS]

        figure = Figure(figsize=(6, 3.4), layout="constrained")
        axes = figure.subplots()
        axes.plot(CURVE_LABEL_COUNTS, qwks, color="#1f5fa8", marker="o", label="essay-tat")
        axes.plot(CURVE_LABEL_COUNTS, length_qwks, color="grey", marker="s", linestyle="--", label="length alone")
        axes.set_xscale("symlog", linthresh=CURVE_LABEL_COUNTS[1], linscale=0.4)
        axes.set(xlabel="marked essays", ylabel="mean QWK on unseen essays")
        axes.set_xticks(CURVE_LABEL_COUNTS, tick_labels)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left")
        figure.savefig(plot_path, dpi=110)
        return [
            ["marked essays", *tick_labels],
            ["mean QWK", *(f"{qwk:.3f}" for qwk in qwks)],
            ["length alone", *(f"{qwk:.3f}" for qwk in length_qwks)],
        ]
