"""Train low-rank corrections to a pruned encoder, so that it reproduces its teacher's hidden states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import torch
from torch import Tensor, nn

from essay_tat.checkpoints.adapters import Adapter
from essay_tat.progress import create_progress_bar
from essay_tat.training.feature_cache import FeatureCache
from modeling_tat import RobertaForTraitAwareScoring
from windowing_tat import TokenSequence

RANK = 32
WHITENING_TEXT_COUNT = 20
TEXTS_PER_STEP = 2
LEARNING_RATE, WARMUP_STEPS, DECAY_FRACTION = 7e-4, 10, 0.9
HEAD_RIDGE_STRENGTH = 3  # relative to the mean variance of the essays' mean states


class WhitenedLora(nn.Module):
    """A low-rank correction to a linear layer, whose factors act on whitened inputs.

    A few of RoBERTa's channels have far more variance than the rest. Without whitening they dominate every update.

    Args:
        inputs: A sample of the layer's inputs, of shape (tokens, in_features).
        outputs: Its outputs, of shape (tokens, out_features).
    """

    def __init__(self, inputs: Tensor, outputs: Tensor) -> None:
        super().__init__()
        eigenvalues, eigenvectors = torch.linalg.eigh(inputs.T @ inputs / len(inputs))
        self.whitening = eigenvectors / (eigenvalues + eigenvalues.median().clamp(min=1e-6)).sqrt() @ eigenvectors.T
        self.output_scale = outputs.std(0).median()
        self.down = nn.Parameter(torch.randn(RANK, inputs.shape[1]) / inputs.shape[1] ** 0.5)
        self.up = nn.Parameter(torch.zeros(outputs.shape[1], RANK))

    def compute_factors(self) -> tuple[Tensor, Tensor]:
        """Return `up` and `down` as an `Adapter` holds them."""
        return self.up * self.output_scale, self.down @ self.whitening

    def add_correction(self, _layer: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> Tensor:
        """The layer's forward hook."""
        up, down = self.compute_factors()
        return outputs + inputs[0] @ down.T @ up.T


class EncoderDistiller:
    """Adds a `WhitenedLora` to each linear layer of a student, and trains those alone.

    Args:
        student: The pruned model, in evaluation mode.
        teacher: The teacher's states.
        texts: The training texts, in a random order.
    """

    def __init__(self, student: RobertaForTraitAwareScoring, teacher: FeatureCache, texts: Sequence[str]) -> None:
        self._student, self._teacher, self._texts = student.requires_grad_(False), teacher, texts
        modules = student.roberta.named_modules()
        layers = {name: module for name, module in modules if isinstance(module, nn.Linear)}
        samples = defaultdict[nn.Module, list[tuple[Tensor, Tensor]]](list)

        def record_sample(layer: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> None:
            samples[layer].append((inputs[0][0], outputs[0]))

        hooks = [layer.register_forward_hook(record_sample) for layer in layers.values()]
        for text in texts[:WHITENING_TEXT_COUNT]:
            self._encode_text(text)
        self._corrections = {}
        for (name, layer), hook in zip(layers.items(), hooks, strict=True):
            hook.remove()
            self._corrections[name] = WhitenedLora(*map(torch.cat, zip(*samples[layer], strict=True)))
            layer.register_forward_hook(self._corrections[name].add_correction)

    def _encode_text(self, text: str) -> Tensor:
        (essay,) = self._student.encode_essays([TokenSequence(self._teacher.encoder.tokenize(text))])
        return self._student.select_states_to_pool(essay.outputs)

    def _compute_error_projection(self) -> Tensor:
        """Return a matrix that weights each direction of the states as much as a ridge regression on essays does."""
        variances, directions = torch.linalg.eigh(self._teacher.get_mean_states(self._texts).T.cov())
        projection = directions * variances.clamp(min=0).sqrt() / (variances + HEAD_RIDGE_STRENGTH * variances.mean())
        token_states = torch.cat(
            [self._teacher.load_hidden_states(text) for text in self._texts[:WHITENING_TEXT_COUNT]]
        )
        return projection / (token_states.float() @ projection).var(0).sum().sqrt()

    def iter_losses(self) -> Iterator[float]:
        """Train for one pass, and yield each step's loss: the fraction of the tokens' variance that is unexplained."""
        projection = self._compute_error_projection()
        batches = list(batched(self._texts, TEXTS_PER_STEP, strict=False))
        parameters: Any = nn.ModuleList(self._corrections.values()).parameters()
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, betas=(0.9, 0.98), fused=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARMUP_STEPS, 1, (1 - step / len(batches)) / DECAY_FRACTION)
        )
        for batch in create_progress_bar(batches, "Distilling", unit=" steps"):
            errors = torch.cat([self._encode_text(text) - self._teacher.load_hidden_states(text) for text in batch])
            (loss := (errors @ projection).square().sum(1).mean()).backward()
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            yield loss.item()

    @torch.no_grad()
    def extend_adapter(self, adapter: Adapter) -> Adapter:
        """Return `adapter` with the trained corrections appended to its factors, all of which are in fp16."""
        extended = dict(adapter)
        for name, correction in self._corrections.items():
            for suffix, factor, rank_dimension in zip(
                ("up", "down"), correction.compute_factors(), (1, 0), strict=True
            ):
                key = f"{name}.{suffix}"
                extended[key] = torch.cat([adapter.get(key, torch.empty(0)), factor], rank_dimension).half()
        return extended
