"""Attribute a long essay one window at a time, so that the cost is linear in its length.

An essay's content term is the sum of its windows' content terms, each weighted by the window's total attention. With
those weights and the prose gate fixed at their values for the real essay, each window can be attributed separately.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from backends_tat import EncodedWindow
from essays_tat import TokenizedEssay
from modeling_tat import RobertaForTraitAwareScoring
from pipeline_tat import EssayScoringPipeline
from records_tat import Explanation
from windowing_tat import TokenSequence


@dataclass
class Window:
    """One window of an essay, with what an attribution method needs to perturb and rescore it.

    Attributes:
        model: The scoring model.
        input_ids: The window's tokens, with special tokens, of shape (tokens,).
        content_mask: True for content tokens, of shape (tokens,).
        mask_token_id: The token that replaces an absent word.
        words: The words that have a token in this window.
        word_indices: Each content token's index in `words`, of shape (content tokens,).
        length_features: The length features of the complete essay, of shape (2,).
        attention_weight: The window's fraction of the essay's attention, of shape (traits,).
        previous_error: The earlier windows' completeness error, in fractions of each range, of shape (traits,).
        index: The window's position in the essay, from 0.
        window_count: The number of windows in the essay.
    """

    model: RobertaForTraitAwareScoring
    input_ids: Tensor
    content_mask: Tensor
    mask_token_id: int
    words: list[str]
    word_indices: Tensor
    length_features: Tensor
    attention_weight: Tensor
    previous_error: Tensor
    index: int
    window_count: int

    def score_inputs(self, **inputs: Tensor) -> Tensor:
        """Encode and score a perturbed version of this window.

        Args:
            **inputs: `input_ids`, of shape (tokens,), or `inputs_embeds`, of shape (tokens, hidden).

        Returns:
            The result of `score_encoding`, of shape (traits,).
        """
        return self.score_encoding(self.model.encode_windows([inputs])[0])

    def score_encoding(self, output: EncodedWindow) -> Tensor:
        """Return the ungated content term of one encoded window, in fractions of each range, of shape (traits,)."""
        hidden_states, head = self.model.select_states_to_pool([output]), self.model.head
        return head(hidden_states, self.length_features, apply_prose_gate=False).content / head.score_spans

    def format_progress_label(self, method_name: str) -> str:
        """Return the label of this window's progress bar."""
        return f"{method_name}, window {self.index + 1} of {self.window_count}"


@torch.no_grad()
def explain_by_window(
    scorer: EssayScoringPipeline,
    essay: TokenizedEssay,
    attribute_window: Callable[..., tuple[Tensor, Tensor]],
    expected_length: float | None = None,
    **options: Any,
) -> dict[str, Explanation]:
    """Attribute each window of an essay, and combine the results.

    Args:
        scorer: The pipeline.
        essay: The essay to explain.
        attribute_window: Splits `Window.score_inputs` into the baseline's value, of shape (traits,), and the
            attributions, of shape (content tokens, traits).
        expected_length: As for the model's `forward`. It changes no attribution, only the length term.
        **options: Passed to `attribute_window`.

    Returns:
        The `explanations` of a record, in rubric points.
    """
    model, windower = scorer.model, scorer.model.windower
    (encoded,) = model.encode_essays([TokenSequence(essay.ids.to(model.device))])
    remaining_positions = (windower.get_content_mask(essay.ids) & ~encoded.unrelated_mask.cpu()).nonzero()[:, 0]
    terms = model.compute_score_terms(encoded, expected_length)
    state_counts = [len(model.select_states_to_pool([output])) for output in encoded.outputs]
    attention_weights = [attention.sum(0) for attention in terms.attention.split(state_counts)]
    added_tokens = scorer.tokenizer.get_added_vocab()
    mask_token_id = added_tokens.get("<mask>", added_tokens.get("[MASK]", scorer.tokenizer.pad_token_id))
    word_spans, token_word_indices = essay.align_words()

    # These accumulate in fractions of each trait's range, before the prose gate.
    baseline_total, completeness_error = torch.zeros_like(terms.base), torch.zeros_like(terms.base)
    token_attributions = terms.base.new_zeros(len(essay.ids), len(terms.base))
    for index, weight in enumerate(attention_weights):
        input_ids = encoded.windows[index]["input_ids"]
        content_mask = windower.get_content_mask(input_ids)
        positions, remaining_positions = remaining_positions.tensor_split([int(content_mask.sum())])
        essay_word_indices, word_indices = token_word_indices[positions].unique(return_inverse=True)
        window = Window(
            model=model,
            input_ids=input_ids,
            content_mask=content_mask,
            mask_token_id=mask_token_id,
            words=[essay.text[slice(*word_spans[word_index])] for word_index in essay_word_indices],
            word_indices=word_indices.to(model.device),
            length_features=encoded.length_features,
            attention_weight=weight,
            previous_error=completeness_error,
            index=index,
            window_count=len(encoded.windows),
        )
        baseline_value, attributions = attribute_window(window, **options)
        window_error = baseline_value + attributions.sum(0) - window.score_encoding(encoded.outputs[index])
        completeness_error = completeness_error + weight * window_error
        baseline_total += weight * baseline_value
        token_attributions[positions] = weight * attributions

    points_per_unit = terms.prose_gate * model.head.score_spans
    explanations = essay.build_explanations(
        model.config.traits,
        terms.base + points_per_unit * baseline_total,
        terms.length,
        points_per_unit * token_attributions,
    )
    for explanation, error in zip(explanations.values(), (points_per_unit * completeness_error).tolist(), strict=True):
        explanation["completeness_error"] = error
    return explanations
