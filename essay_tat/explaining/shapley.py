"""Word-level Shapley values for all traits at once, through the `shap` library's partition explainer."""

import numpy as np
import shap
import torch
from scipy.cluster.hierarchy import linkage
from torch import Tensor

from essay_tat.explaining.windows import Window
from essay_tat.progress import create_progress_bar
from evaluate_tat.agreement import FloatArray

MIN_CALLS_PER_WINDOW = 64


def _build_partition_tree(words: list[str]) -> FloatArray:
    """Return a SciPy linkage matrix that merges adjacent words first, then clauses, then sentences."""
    last_characters = [word.rstrip("\"'”’)")[-1:] for word in words[:-1]]
    distances = [1 + 20 * (last in tuple(".!?")) + 5 * (last in tuple(",;:")) for last in last_characters]
    tree = linkage(np.cumsum([0, *distances], dtype=float)[:, None], "complete")
    tree[:, 2] = tree[:, 3] / len(words)  # replace each merge's distance with its cluster's fraction of the words
    return tree


def attribute_window(window: Window, max_calls: int = 500) -> tuple[Tensor, Tensor]:
    """Estimate each word's Shapley value, masking absent words.

    Args:
        window: The window to attribute.
        max_calls: The budget of encoder calls for the complete essay. Words that it leaves in one group get equal
            parts of the group's value.

    Returns:
        The value with every word masked, of shape (traits,), and the attributions, of shape (content tokens, traits).
    """
    call_budget = max(max_calls // window.window_count, MIN_CALLS_PER_WINDOW)

    def score_coalition(is_word_present: Tensor) -> Tensor:
        is_masked = window.content_mask.masked_scatter(window.content_mask, ~is_word_present[window.word_indices])
        return window.score_inputs(input_ids=window.input_ids.masked_fill(is_masked, window.mask_token_id))

    def score_coalitions(coalitions: FloatArray) -> FloatArray:
        word_masks = torch.tensor(coalitions > 0.5, device=window.input_ids.device)
        values = list(window.model.map_parallel(score_coalition, word_masks))
        progress_bar.update(len(values))
        return torch.stack(values).cpu().double().numpy(force=True)

    all_words, no_words = np.ones((1, len(window.words))), np.zeros((1, len(window.words)))
    label = window.format_progress_label("SHAP")
    with create_progress_bar(None, label, total=call_budget, unit=" calls") as progress_bar:
        baseline_value = score_coalitions(no_words)
        if len(window.words) == 1:
            word_values = score_coalitions(all_words) - baseline_value
        else:
            masker = shap.maskers.Partition(no_words, clustering=_build_partition_tree(window.words))
            explainer = shap.PartitionExplainer(score_coalitions, masker)
            word_values = explainer(all_words, max_evals=call_budget, silent=True).values.reshape(len(window.words), -1)
    to_tensor = window.attention_weight.new_tensor
    value_per_token = to_tensor(word_values) / window.word_indices.bincount()[:, None]
    return to_tensor(baseline_value[0]), value_per_token[window.word_indices]
