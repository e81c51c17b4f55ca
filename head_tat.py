"""The scoring head, which maps hidden states to one score per trait, and its loss. Its weights are always fp32."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from configuration_tat import Trait
    else:
        from .configuration_tat import Trait
except ImportError:
    raise

IGNORE_INDEX = -100
MLP_HIDDEN_SIZE = 256
MLP_DROPOUT = 0.1


def compute_length_features(token_ids: Tensor) -> Tensor:
    """Return log(n) and sqrt(n), where n is the number of distinct trigrams, so repeated text adds no length.

    Args:
        token_ids: An essay's content tokens, or the result of `TokenDecoder.compute_unit_ids`, of shape (tokens,).

    Returns:
        The features, of shape (2,).
    """
    ids = token_ids.tolist()
    trigrams = set(zip(ids, ids[1:], ids[2:], strict=False))
    trigram_count = torch.tensor(float(max(1, len(trigrams))), device=token_ids.device)
    return torch.stack([trigram_count.log(), trigram_count.sqrt()])


def scale_length_features(length_features: Tensor, length_scale: Tensor | float) -> Tensor:
    """Return the length features of an essay with `length_scale` times as many trigrams.

    Args:
        length_features: The output of `compute_length_features`, of shape (..., 2).
        length_scale: A positive number, or one for each essay, of shape (...).

    Returns:
        The features, of shape (..., 2).
    """
    scale = torch.as_tensor(length_scale, dtype=length_features.dtype, device=length_features.device)
    return torch.stack([length_features[..., 0] + scale.log(), length_features[..., 1] * scale.sqrt()], -1)


def compute_masked_regression_loss(
    scores: Tensor,
    labels: Tensor,
    error_scale: Tensor | float = 1.0,
    use_huber: bool = False,
    label_counts: Tensor | None = None,
) -> Tensor:
    """Return the sum over traits of the mean squared (or Huber) error, skipping missing labels.

    Args:
        scores: Predictions, of shape (batch, traits).
        labels: Targets, of shape (batch, traits). NaN or -100 is a missing label.
        error_scale: The divisor of each error: a number, or a tensor of shape (traits,).
        use_huber: Whether to use the Huber loss instead of the squared error.
        label_counts: For a micro-batch, each trait's number of labels in the full batch, of shape (traits,).

    Returns:
        A scalar.
    """
    label_mask = ~labels.isnan() & (labels != IGNORE_INDEX) & ~scores.isnan()
    errors = torch.where(label_mask, scores - labels, 0.0) / error_scale
    losses = F.huber_loss(errors, torch.zeros_like(errors), "none") if use_huber else errors.square()
    return (losses.sum(0) / (label_mask.sum(0) if label_counts is None else label_counts).clamp(min=1)).sum()


def _apply_linear_fp32(inputs: Tensor, weight: Tensor) -> Tensor:
    """Compute `F.linear` in fp32, even under autocast. An active `OneDnnMode` uses its dtype for frozen parameters."""
    with torch.autocast(inputs.device.type, enabled=False):
        return F.linear(inputs.float(), weight.float())


@dataclass
class ScoreTerms:
    """The additive terms of an essay's scores, in rubric points. The prose gate is already applied to each.

    Attributes:
        base: The score of the average training essay, or the scale's minimum for the MLP head, of shape (..., traits).
        length: The contribution of the essay's length, of shape (..., traits).
        content: The contribution of the tokens, of shape (..., traits).
        evidence: `content` split by token, of shape (..., tokens, traits). None for the MLP head.
        attention: The pooling weights, of shape (..., tokens, traits). They sum to 1 over tokens.
        prose_gate: 1 for prose, down to 0 for nonsense, of shape (..., 1).
    """

    base: Tensor
    length: Tensor
    content: Tensor
    evidence: Tensor | None
    attention: Tensor
    prose_gate: Tensor

    @property
    def scores(self) -> Tensor:
        """The unrounded scores, of shape (..., traits)."""
        return self.base + self.length + self.content

    def split_essays(self, token_counts: Sequence[int]) -> list["ScoreTerms"]:
        """Return the terms of each essay of a padded batch on the CPU, given each one's number of tokens."""
        base, length, content, attention, prose_gate = (
            tensor.cpu().unbind() for tensor in (self.base, self.length, self.content, self.attention, self.prose_gate)
        )
        evidence = None if self.evidence is None else self.evidence.cpu()
        return [
            ScoreTerms(
                base[row],
                length[row],
                content[row],
                None if evidence is None else evidence[row, :token_count],
                attention[row][:token_count],
                prose_gate[row],
            )
            for row, token_count in enumerate(token_counts)
        ]


class TraitScoringHead(nn.Module):
    """Attention pooling and a readout for each trait. It holds every weight that is not the encoder's.

    The linear readout is applied to each token before pooling. That equals the RoBERTa-TAT paper's readout of the
    pooled state, and it exposes each token's contribution. Mean and `cls` pooling are attention with zero weights.

    Args:
        hidden_size: The size of the encoder's hidden states.
        traits: The rubric's traits, in output order.
        pooling: One of `configuration_tat.POOLINGS`.
        head: "linear" or "mlp".
        length_term: Whether the length weights are trainable. Otherwise they stay zero.
        has_prose_gate: Whether to lower the scores of text that is not prose.
    """

    # These are state-dict keys.
    attention: Tensor  # (traits or 1, hidden); it has no bias, as softmax would cancel one
    readout: Tensor  # (traits, hidden or MLP_HIDDEN_SIZE)
    length: Tensor  # (traits, 2)
    base: Tensor  # (traits,)
    readout_center: Tensor  # (traits,): the readout of the average training essay
    length_center: Tensor  # (traits,): the length term of the average training essay
    typical_length: Tensor  # (1,): the median trigram count of the training essays; 0 disables length shrinkage
    gate: Tensor  # (1, hidden): the prose gate's probe; see `set_prose_gate`
    gate_bias: Tensor  # (1,)
    hidden: Tensor  # (traits, MLP_HIDDEN_SIZE, hidden); only the MLP head has this tensor and the next two
    hidden_bias: Tensor  # (traits, MLP_HIDDEN_SIZE)
    readout_bias: Tensor  # (traits,)

    def __init__(
        self,
        hidden_size: int,
        traits: Sequence[Trait],
        pooling: str = "trait-attention",
        head: str = "linear",
        length_term: bool = True,
        has_prose_gate: bool = False,
    ) -> None:
        super().__init__()
        self.traits, self.is_mlp, self.has_prose_gate = traits, head == "mlp", has_prose_gate
        trait_count = len(traits)
        query_count = trait_count if pooling == "trait-attention" else 1
        self._register_zeros("attention", query_count, hidden_size, trainable="attention" in pooling)
        self._register_zeros("readout", trait_count, MLP_HIDDEN_SIZE if self.is_mlp else hidden_size)
        self._register_zeros("length", trait_count, 2, trainable=length_term)
        self._register_zeros("base", trait_count, trainable=not self.is_mlp)
        self._register_zeros("readout_center", trait_count, trainable=False)
        self._register_zeros("length_center", trait_count, trainable=False)
        self._register_zeros("typical_length", 1, trainable=False)
        if has_prose_gate:
            self._register_zeros("gate", 1, hidden_size, trainable=False)
            self._register_zeros("gate_bias", 1, trainable=False)
        if self.is_mlp:
            self._register_zeros("hidden", trait_count, MLP_HIDDEN_SIZE, hidden_size)
            self._register_zeros("hidden_bias", trait_count, MLP_HIDDEN_SIZE)
            self._register_zeros("readout_bias", trait_count)

    def _register_zeros(self, name: str, *shape: int, trainable: bool = True) -> None:
        if trainable:
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))
        else:
            self.register_buffer(name, torch.zeros(shape))

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: bool, **kwargs: bool) -> Self:
        """Follow the model to another device, but stay in fp32 under `half()` and `to(dtype)`."""

        def convert_keeping_fp32(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            return converted if converted.dtype == tensor.dtype else tensor.to(converted.device, torch.float32)

        return super()._apply(convert_keeping_fp32, *args, **kwargs)

    @property
    def score_spans(self) -> Tensor:
        """Each trait's maximum minus its minimum, of shape (traits,)."""
        return self.base.new_tensor([trait.span for trait in self.traits])

    def forward(
        self,
        hidden_states: Tensor,
        length_features: Tensor,
        apply_prose_gate: bool = True,
        length_scale: Tensor | float = 1.0,
        padding_mask: Tensor | None = None,
    ) -> ScoreTerms:
        """Compute an essay's scores. This is the only implementation of the score formula.

        Args:
            hidden_states: The states to pool, of shape (..., tokens, hidden).
            length_features: The output of `compute_length_features`, of shape (..., 2).
            apply_prose_gate: If false, the gate is 1 whatever the text.
            length_scale: The factor on the trigram count in the length term: a number, or a tensor of shape (...).
                Length shrinkage keeps the true count, because it depends on how much text there is to judge.
            padding_mask: True for padding, whose states must be zero, of shape (..., tokens). None is no padding.

        Returns:
            The terms whose sum is the scores.
        """
        hidden_states = hidden_states.float()
        attention_logits = _apply_linear_fp32(hidden_states.tanh(), self.attention)
        if padding_mask is not None:
            attention_logits = attention_logits.masked_fill(padding_mask[..., None], -torch.inf)
        attention = attention_logits.expand(*hidden_states.shape[:-1], len(self.traits)).softmax(-2)

        prose_gate = self.base.new_ones(*hidden_states.shape[:-2], 1)
        reopening_term: Tensor | float = 0.0
        if self.has_prose_gate and apply_prose_gate:
            mean_state = hidden_states.mean(-2)
            if padding_mask is not None:
                mean_state = mean_state / (~padding_mask).float().mean(-1, keepdim=True)
            outlier_score = _apply_linear_fp32(mean_state, self.gate) + self.gate_bias
            prose_gate = 1 - outlier_score.clamp(0, 1)
            if self.training:
                # A closed gate has no gradient, so fine-tuning could never reopen it. This is 0, but has one.
                excess = (outlier_score - 1).relu()
                reopening_term = (excess.detach() - excess) * self.score_spans

        content_scale = prose_gate * self.compute_length_shrinkage(length_features)  # (..., 1)
        if self.is_mlp:
            evidence, content = None, content_scale * self._run_mlp(attention, hidden_states)
        else:
            token_values = _apply_linear_fp32(hidden_states, self.readout) - self.readout_center
            evidence = content_scale[..., None] * attention * token_values
            content = evidence.sum(-2)

        # The gate scales every term, so it moves the scores toward each trait's minimum.
        min_scores = self.base.new_tensor([trait.min for trait in self.traits])
        base = min_scores.lerp(self.base, prose_gate) + reopening_term
        scaled_features = scale_length_features(length_features, length_scale)
        length = prose_gate * (_apply_linear_fp32(scaled_features, self.length) - self.length_center)
        return ScoreTerms(base, length, content, evidence, attention, prose_gate)

    def score_essays(
        self, hidden_states: Sequence[Tensor], length_features: Sequence[Tensor], length_scale: float = 1.0
    ) -> list[ScoreTerms]:
        """Run `forward` on essays of any lengths, in a few padded batches.

        Args:
            hidden_states: Each essay's states to pool, of shape (tokens, hidden).
            length_features: Each essay's `compute_length_features`, of shape (2,), on any device.
            length_scale: As for `forward`.

        Returns:
            Each essay's terms, on the CPU.
        """
        if len(hidden_states) == 1 and hidden_states[0].is_cpu:
            return [self(hidden_states[0], length_features[0], length_scale=length_scale)]
        lengths, terms_by_index = [states.shape[0] for states in hidden_states], dict[int, ScoreTerms]()
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        for _, batch in groupby(order, lambda index: lengths[index].bit_length()):  # so under half of it is padding
            indices = list(batch)
            states = pad_sequence([hidden_states[index] for index in indices], batch_first=True)
            features = torch.stack([length_features[index] for index in indices]).to(states.device)
            token_counts = [lengths[index] for index in indices]
            padding_mask = (torch.arange(max(token_counts)) >= torch.tensor(token_counts)[:, None]).to(states.device)
            terms = self(states, features, length_scale=length_scale, padding_mask=padding_mask)
            terms_by_index.update(zip(indices, terms.split_essays(token_counts), strict=True))
        return [terms_by_index[index] for index in range(len(lengths))]

    def _run_mlp(self, attention: Tensor, hidden_states: Tensor) -> Tensor:
        """Return MultiTraitBERT's sigmoid readout of the pooled states in points, of shape (..., traits)."""
        with torch.autocast(hidden_states.device.type, enabled=False):
            pooled_states = attention.mT @ hidden_states  # (..., traits, hidden)
            activations = torch.einsum("...th,tmh->...tm", pooled_states, self.hidden) + self.hidden_bias
        activations = F.dropout(activations.relu(), MLP_DROPOUT, self.training)
        return self.score_spans * ((activations * self.readout).sum(-1) + self.readout_bias).sigmoid()

    def compute_length_shrinkage(self, length_features: Tensor) -> Tensor:
        """Return n / (n + typical_length), which shrinks the content term of short essays, whose estimate is noisy.

        Args:
            length_features: The output of `compute_length_features`, of shape (..., 2).

        Returns:
            A factor from 0 to 1, of shape (..., 1).
        """
        trigram_count = length_features[..., 1:].square()
        return trigram_count / (trigram_count + self.typical_length)

    # Trainers set the weights through the methods below.

    @torch.no_grad()
    def initialize_missing_weights(self) -> None:
        """Initialize the tensors that were not loaded, for uniform attention and scores near each scale's midpoint."""
        for name, tensor in (*self.named_parameters(), *self.named_buffers()):
            if getattr(tensor, "_is_hf_initialized", False):
                continue
            if name == "base":
                tensor.copy_(torch.tensor([t.min + (0 if self.is_mlp else t.span / 2) for t in self.traits]))
            elif name in ("readout", "hidden"):
                nn.init.normal_(tensor, std=0.02)
            else:
                nn.init.zeros_(tensor)

    def freeze_all_but_attention(self) -> None:
        """Make the attention weights the only trainable parameter."""
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(name == "attention")

    @torch.no_grad()
    def set_mean_scores(self, mean_scores: Tensor) -> None:
        """Set the bias so that an essay with a zero readout gets `mean_scores`, of shape (traits,)."""
        if self.is_mlp:
            self.readout_bias.copy_(((mean_scores - self.base) / self.score_spans).logit(eps=0.01))
        else:
            self.base.copy_(mean_scores)

    @torch.no_grad()
    def set_readout(self, weight: Tensor, center: Tensor) -> None:
        """Set the linear readout.

        Args:
            weight: The coefficients, of shape (traits, hidden).
            center: Their output for the average training essay, of shape (traits,).
        """
        self.readout.copy_(weight)
        self.readout_center.copy_(center)

    @torch.no_grad()
    def set_length_term(self, weight: Tensor, center: Tensor) -> None:
        """Set the length term.

        Args:
            weight: The coefficients of the length features, of shape (traits, 2).
            center: Their output for the average training essay, of shape (traits,).
        """
        self.length.copy_(weight)
        self.length_center.copy_(center)

    @torch.no_grad()
    def set_typical_length(self, trigram_count: float) -> None:
        """Set the trigram count at which `compute_length_shrinkage` is 1/2."""
        self.typical_length.fill_(trigram_count)

    @torch.no_grad()
    def set_prose_gate(self, weight: Tensor, bias: float) -> None:
        """Set the gate to `1 - clamp(weight @ mean_hidden_state + bias, 0, 1)`, for a weight of shape (hidden,)."""
        self.gate.copy_(weight)
        self.gate_bias.fill_(bias)

    @torch.no_grad()
    def scale_deviations(self, scales: Tensor) -> None:
        """Multiply a linear head's length and content terms by `scales`, of shape (traits,)."""
        for tensor in (self.readout, self.length, self.readout_center[:, None], self.length_center[:, None]):
            tensor *= scales[:, None]

    @torch.no_grad()
    def shift_readout_center(self, offset: Tensor) -> None:
        """Subtract `offset`, of shape (traits,), from every token's linear readout."""
        self.readout_center += offset
