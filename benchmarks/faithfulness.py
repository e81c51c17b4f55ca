"""Measure the faithfulness of each explanation method, on essays that the model was not trained on."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from string import punctuation
from typing import TypedDict

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import essay_tat
from benchmarks.labeled_errors import ErrorLabeledText, inject_misspellings, read_jfleg
from benchmarks.tables import TableRows, print_table
from data_tat.labels import compute_fingerprint
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.explanation_methods import METHODS
from essay_tat.progress import create_progress_bar
from evaluate_tat.agreement import FloatArray

TOP_WORD_FRACTION = 0.1
CONTROL_METHODS = ("rarity", "random")
COMPARED_METHOD_PAIRS = (("attention", "ig"), ("evidence", "ig"), ("evidence", "shap"), ("ig", "shap"))


class DeletionResult(TypedDict):
    """The deletion test of one essay and one method. Score changes are fractions of the range, averaged over traits.

    Attributes:
        values: The attributions, of shape (traits, words).
        highest: The score change when the words with the highest attributions are deleted.
        lowest: The score change when the words with the lowest attributions are deleted.
        strongest: The absolute score change when the words with the largest absolute attributions are deleted.
    """

    values: list[list[float]]
    highest: float
    lowest: float
    strongest: float


class FaithfulnessEvaluator:
    """Tests one model's attributions by word deletion and by error detection.

    Args:
        checkpoint: The model.
        training_texts: Its training essays, whose word counts define the "rarity" control.
    """

    def __init__(self, checkpoint: Checkpoint, training_texts: Sequence[str]) -> None:
        self.scorer, self.rubric = checkpoint.create_pipeline(), checkpoint.model.config.rubric
        self.word_counts = Counter(word.strip(punctuation) for text in training_texts for word in text.lower().split())

    def run_deletion_test(self, essay: str, method: str) -> DeletionResult:
        """Delete each trait's top words, and measure the change in that trait's score.

        Args:
            essay: The text.
            method: One of `METHODS` or `CONTROL_METHODS`.

        Returns:
            The attributions and the score changes.
        """
        words = essay.split()
        attributions = self._compute_attributions(words, method)
        return {
            "values": attributions.tolist(),
            "highest": self._compute_deletion_effect(words, attributions).mean(),
            "lowest": self._compute_deletion_effect(words, -attributions).mean(),
            "strongest": np.abs(self._compute_deletion_effect(words, np.abs(attributions))).mean(),
        }

    def compute_error_detection_aucs(self, texts: Sequence[ErrorLabeledText]) -> dict[str, float]:
        """Measure how well attributions rank incorrect words above correct ones.

        Args:
            texts: Texts with known errors. Their words are pooled.

        Returns:
            The ROC AUC of each ranking, by its name.
        """

        def compute_attributions_by_trait(method: str) -> dict[str, FloatArray]:
            attributions = np.hstack([self._compute_attributions(text.words, method) for text in texts])
            return dict(zip(self.rubric.names, attributions, strict=True))

        evidence, attention, rarity = map(compute_attributions_by_trait, ("evidence", "attention", "rarity"))
        error_scores = {
            "conventions evidence": -evidence["conventions"],
            "ideas evidence": -evidence["ideas"],
            "conventions attention": attention["conventions"],
            "rarity (control)": rarity["conventions"],
        }
        error_mask = [is_error for text in texts for is_error in text.error_mask]
        return {name: roc_auc_score(error_mask, word_scores) for name, word_scores in error_scores.items()}

    def _compute_normalized_scores(self, words: Sequence[str]) -> FloatArray:
        """Return each raw score divided by its trait's range, of shape (traits,)."""
        scores = self.scorer(" ".join(words))["scores"]
        return np.array([scores[trait.name]["raw"] / trait.span for trait in self.rubric.traits])

    def _compute_attributions(self, words: Sequence[str], method: str) -> FloatArray:
        """Return the attributions of a method or a control, of shape (traits, words)."""
        if method in METHODS:
            explanations = essay_tat.explain(" ".join(words), self.scorer, method)["explanations"].values()
            return np.array([[span["value"] for span in explanation["spans"]] for explanation in explanations])
        noise = np.random.default_rng(len(words)).random(len(words))  # for "rarity", it breaks ties
        counts = np.array([self.word_counts[word.lower().strip(punctuation)] for word in words])
        return np.tile(noise if method == "random" else 1 / (1 + counts + noise), (len(self.rubric.traits), 1))

    def _compute_deletion_effect(self, words: Sequence[str], attributions: FloatArray) -> FloatArray:
        """Return the change in each trait's normalized score when its top words are deleted, of shape (traits,)."""
        deletions = [_select_top_indices(trait_attributions) for trait_attributions in attributions]
        scores_by_deletion = {
            deletion: self._compute_normalized_scores(
                [word for index, word in enumerate(words) if index not in deletion]
            )
            for deletion in set(deletions)
        }
        scores = [scores_by_deletion[deletion][trait_index] for trait_index, deletion in enumerate(deletions)]
        return np.array(scores) - self._compute_normalized_scores(words)


def _select_top_indices(attributions: FloatArray) -> frozenset[int]:
    """Return the indices of the `TOP_WORD_FRACTION` of words with the highest attributions."""
    return frozenset(np.argsort(-attributions)[: max(1, round(TOP_WORD_FRACTION * len(attributions)))].tolist())


def _format_similarity(attribution_pairs: Sequence[tuple[FloatArray, FloatArray]]) -> list[str]:
    """Format the mean Spearman correlation and the mean top-word overlap of pairs of attribution vectors."""
    correlations, overlaps = [], []
    for first, second in attribution_pairs:
        top_indices = _select_top_indices(first)
        correlations.append(spearmanr(first, second).statistic)
        overlaps.append(len(top_indices & _select_top_indices(second)) / len(top_indices))
    return [f"{np.mean(correlations):.2f}", f"{np.mean(overlaps):.0%}"]


def _format_mean_percent(fractions: Sequence[float], sign_option: str = "") -> str:
    """Format the mean of `fractions` and its standard error, in percent."""
    standard_error = np.std(fractions, ddof=1) / len(fractions) ** 0.5
    return f"{100 * np.mean(fractions):{sign_option}.1f} ± {100 * standard_error:.1f}"


def _build_deletion_table(results_by_method: dict[str, list[DeletionResult]]) -> TableRows:
    rows = [
        [
            "words ranked by",
            "highest deleted: change, % of range ± SE",
            "lowest deleted: change, % of range ± SE",
            "largest magnitude deleted: absolute change, % of range ± SE",
        ]
    ]
    for method, results in results_by_method.items():
        rows.append(
            [
                method,
                _format_mean_percent([result["highest"] for result in results], "+"),
                _format_mean_percent([result["lowest"] for result in results], "+"),
                _format_mean_percent([result["strongest"] for result in results]),
            ]
        )
    return rows


def _build_similarity_table(results_by_method: dict[str, list[DeletionResult]], trait_names: list[str]) -> TableRows:
    """Compare methods on the same trait, and traits under the same method. The holistic score is excluded."""
    trait_indices = [index for index, name in enumerate(trait_names) if name != "holistic"]
    attributions = {  # for each essay, (traits, words)
        method: [np.array(result["values"])[trait_indices] for result in results_by_method[method]]
        for method in METHODS
    }
    rows = [["attributions compared", "Spearman correlation", f"overlap of the top {TOP_WORD_FRACTION:.0%} of words"]]
    for first_method, second_method in COMPARED_METHOD_PAIRS:
        pairs = [
            # Attention has no sign, so it is compared with magnitudes.
            (first, np.abs(second) if first_method == "attention" else second)
            for essay_pair in zip(attributions[first_method], attributions[second_method], strict=True)
            for first, second in zip(*essay_pair, strict=True)
        ]
        rows.append([f"{first_method} and {second_method}", *_format_similarity(pairs)])
    for method in ("attention", "evidence"):
        pairs = [pair for essay_attributions in attributions[method] for pair in combinations(essay_attributions, 2)]
        rows.append([f"two traits' {method}", *_format_similarity(pairs)])
    return rows


def _run_deletion_tests(
    evaluator: FaithfulnessEvaluator, essays: Sequence[str], cache_directory: Path
) -> dict[str, list[DeletionResult]]:
    """Test every method and control on every essay, reusing the results in `cache_directory`."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    results_by_method: dict[str, list[DeletionResult]] = {method: [] for method in (*METHODS, *CONTROL_METHODS)}
    for essay in create_progress_bar(essays, "Explaining"):
        cache_key = compute_fingerprint(f"{evaluator.scorer.model.config.to_json_string()} {essay}")
        for method, results in results_by_method.items():
            if not (cache_path := cache_directory / f"{cache_key}-{method}.json").exists():
                cache_path.write_text(json.dumps(evaluator.run_deletion_test(essay, method)))
            results.append(json.loads(cache_path.read_text()))
    return results_by_method


def main() -> None:
    """Run the benchmark with the arguments in `sys.argv`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a model trained on one fold of the prompt")
    parser.add_argument("--data", required=True, help="ASAP's training_set_rel3.tsv")
    parser.add_argument("--prompt", type=int, default=7, help="the ASAP prompt that the model was trained on")
    parser.add_argument("--jfleg", type=Path, required=True, help="JFLEG's dev corrections in M2 format")
    parser.add_argument("--essays", type=int, default=20, help="the number of essays in the deletion test")
    parser.add_argument(
        "--work",
        type=Path,
        required=True,
        help="a directory of cached results, from which an interrupted run resumes; empty it if the code changes",
    )
    arguments = parser.parse_args()

    checkpoint = Checkpoint.load(arguments.model)
    texts = essay_tat.load_marks(arguments.data, prompt=arguments.prompt).texts
    held_out_texts = [text for text in texts if compute_fingerprint(text) not in (checkpoint.fingerprints or ())]
    if checkpoint.fingerprints is None or len(held_out_texts) < arguments.essays:
        parser.error(f"--model needs at least {arguments.essays} held-out essays: train it with --folds and --fold")
    evaluator = FaithfulnessEvaluator(checkpoint, sorted(set(texts) - set(held_out_texts)))

    injected_aucs = evaluator.compute_error_detection_aucs([inject_misspellings(text) for text in held_out_texts])
    jfleg_aucs = evaluator.compute_error_detection_aucs(list(read_jfleg(arguments.jfleg)))
    header = ["words ranked by", f"AUC, injected misspellings ({len(held_out_texts)} essays)", "AUC, JFLEG"]
    print_table([header, *([name, f"{auc:.3f}", f"{jfleg_aucs[name]:.3f}"] for name, auc in injected_aucs.items())])

    sampled_texts = sorted(held_out_texts, key=compute_fingerprint)[: arguments.essays]
    results_by_method = _run_deletion_tests(evaluator, sampled_texts, arguments.work)
    print_table(_build_deletion_table(results_by_method))
    print_table(_build_similarity_table(results_by_method, evaluator.rubric.names))


if __name__ == "__main__":
    main()
