"""What the model derives from an essay: its windows, their encoding, and the fields that `forward` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers.utils import ModelOutput

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from backends_tat import EncodedWindow, WindowInputs, compute_first_token_attention
        from head_tat import ScoreTerms
    else:
        from .backends_tat import EncodedWindow, WindowInputs, compute_first_token_attention
        from .head_tat import ScoreTerms
except ImportError:
    raise


@dataclass
class TraitScoringOutput(ModelOutput):
    """The output of `RobertaForTraitAwareScoring`. `base + length + evidence.sum(1)` equals `scores`.

    Attributes:
        loss: With `labels`, the sum of the traits' mean squared errors.
        scores: Unrounded scores on the rubric's scales, of shape (batch, traits). NaN for an essay with no tokens.
        trust: With `output_trust`, the prose gate, of shape (batch,). Below 1, it lowered the scores.
        base: With `output_evidence`, the base term plus the special tokens' evidence, of shape (batch, traits).
        length: With `output_evidence`, the length term, of shape (batch, traits).
        evidence: With `output_evidence`, each content token's contribution, of shape (batch, tokens, traits).
        attention: With `output_evidence` or `output_attentions`, each content token's pooling weight, of shape
            (batch, tokens, traits). The weights sum to less than 1, as each window's special tokens are pooled too.
        hidden_states: With `output_hidden_states`, the output of the embeddings and of each layer, each of shape
            (batch, tokens, hidden). Padding, truncated and unrelated tokens are zero. These are differentiable copies
            that are reassembled from the windows, so `scores` has no gradient with respect to them.
        unrelated_mask: With `output_unrelated`, true for the tokens of unrelated passages, of shape (batch, tokens).
            The encoder does not read them, so their evidence and attention are zero.
    """

    loss: Tensor | None = None
    scores: Tensor | None = None
    trust: Tensor | None = None
    base: Tensor | None = None
    length: Tensor | None = None
    evidence: Tensor | None = None
    attention: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    unrelated_mask: Tensor | None = None

    @property
    def logits(self) -> Tensor | None:
        """`scores`, under transformers' name for regression outputs. As a field, `Trainer` would predict it twice."""
        return self.scores

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__("scores" if key == "logits" else key)


@dataclass
class PreparedEssay:
    """Everything that the model derives from an essay's tokens before it runs the encoder.

    Attributes:
        input_ids: The essay as it was given, with any special tokens and padding, of shape (tokens,).
        windows: The encoder's inputs.
        length_features: The output of `compute_length_features`, of shape (2,).
        unrelated_mask: True for the tokens that were dropped as unrelated, of shape (tokens,).
    """

    input_ids: Tensor
    windows: list[WindowInputs]
    length_features: Tensor
    unrelated_mask: Tensor

    def attach_outputs(self, outputs: list[EncodedWindow]) -> "EncodedEssay":
        """Return this essay with the encoder's output for each of its windows."""
        return EncodedEssay(**vars(self), outputs=outputs)


@dataclass
class EncodedEssay(PreparedEssay):
    """One encoder pass over an essay, which any number of heads can share.

    Attributes:
        outputs: The encoder's output for each window.
    """

    outputs: list[EncodedWindow]


def build_essay_output(
    model: Any, essay: PreparedEssay, terms: ScoreTerms, output_evidence: bool = False, output_attentions: bool = False
) -> dict[str, Tensor]:
    """Return one essay's fields of `TraitScoringOutput`, without a batch dimension.

    Args:
        model: The `RobertaForTraitAwareScoring` that scored it.
        essay: The essay. If it has every layer's output, `hidden_states` is of shape (tokens, layers, hidden).
        terms: The head's output, on the device of `essay`.
        output_evidence: As for the model's `forward`.
        output_attentions: As for the model's `forward`.
    """
    windower = model.windower
    output = {
        "scores": terms.scores.masked_fill(~windower.get_content_mask(essay.input_ids).any(), torch.nan),
        "trust": terms.prose_gate[0],
        "unrelated_mask": essay.unrelated_mask,
    }
    # Like padding, an unrelated token is in no window.
    input_ids = essay.input_ids.masked_fill(essay.unrelated_mask, windower.encoder_config.pad_token_id)
    if output_evidence or output_attentions:
        attention = terms.attention
        if model.config.pooling == "cls":
            weights = compute_first_token_attention(model.roberta, model.compute_dtype, essay.windows)
            attention = weights.to(attention.device)[:, None].expand(-1, len(model.config.traits))
        output["attention"] = windower.align_to_input(input_ids, attention)
    if output_evidence and terms.evidence is not None:
        output["length"] = terms.length
        output["evidence"] = windower.align_to_input(input_ids, terms.evidence)
        output["base"] = output["scores"] - terms.length - output["evidence"].sum(0)
    if isinstance(essay, EncodedEssay) and essay.outputs[0].hidden_states:
        states = torch.cat([torch.stack(window.hidden_states, 1) for window in essay.outputs])
        output["hidden_states"] = windower.align_to_input(input_ids, states, keep_special_tokens=True)
    return output
