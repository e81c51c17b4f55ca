"""Rebuild the detector of unrelated passages in place from the public corpora."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from data_tat.atomic_io import write_file_atomically
from essay_tat.builtin.relevance_examples import (
    GENRES,
    Essay,
    Example,
    ExampleSampler,
    add_corpus_arguments,
    load_normalizer,
    read_essays,
)
from essay_tat.builtin.relevance_tables import convert_to_fixed_point, fit_word_tables
from essay_tat.checkpoints.manifest import RELEVANCE_TABLES_PATH
from essay_tat.progress import create_progress_bar
from relevance_tat import (
    LAYER_SIZES,
    MIN_REMAINING_WORDS_AT_EDGE,
    WINDOW_SENTENCES,
    RelevanceDetector,
    compute_candidate_features,
    list_candidates,
    split_sentences,
)
from words_tat import split_units

EXAMPLE_COUNT = 24_000
MIN_OVERLAP = 0.7  # the intersection over union below which no candidate represents a passage
HARD_CANDIDATE_COUNT = 24
ROUND_COUNT = 4  # of hard-negative mining
EPOCHS_PER_ROUND = 2
BATCH_SIZE = 64
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.2
FEATURE_DROPOUT = 0.07
MAX_FALSE_POSITIVE_RATE = 0.015  # of the dev essays of each genre
MIN_CALIBRATION_ESSAYS = 150  # a genre with fewer dev essays does not constrain the threshold
TERMS = (
    "Topic vectors derive from minishlab/potion-base-8M (MIT). Fitted on stories from African Storybook and Pratham "
    "Books (github.com/global-asp, CC BY), and on essays from ASAP 2.0 and ELLIPSE (Crossley et al., CC BY 4.0) and "
    "ASAP-AES (The Hewlett Foundation, whose essays may not be redistributed). This file contains none of that text."
)


@dataclass(frozen=True)
class CandidateSet:
    """An example's candidate passages.

    Attributes:
        features: Shape (candidates, LAYER_SIZES[0]), in fp16 to save memory.
        targets: True for the best match of each unrelated passage, of shape (candidates,).
    """

    features: Tensor
    targets: Tensor

    @classmethod
    def from_example(cls, example: Example, detector: RelevanceDetector) -> Self | None:
        """Compute the features of the first window.

        Returns:
            None if it has no candidate, or if a long text has none for a passage. A short text is kept without a
            target, so that the detector learns not to drop the essay instead.
        """
        spans = split_sentences(example.text)[:WINDOW_SENTENCES]
        sentences = detector.compute_sentence_features([split_units(example.text[start:end]) for start, end in spans])
        if not len(candidates := list_candidates(sentences.word_counts)):
            return None
        starts, ends = torch.tensor([0, *(end for _, end in spans)])[torch.from_numpy(candidates)].T
        targets = torch.zeros(len(candidates), dtype=torch.bool)
        for start, end in example.passages:
            overlaps = (ends.clamp(max=end) - starts.clamp(min=start)) / (ends.clamp(min=end) - starts.clamp(max=start))
            if overlaps.max() >= MIN_OVERLAP:
                targets[overlaps.argmax()] = True
            elif sentences.word_counts.sum() > 2 * MIN_REMAINING_WORDS_AT_EDGE:
                return None
        return cls(torch.from_numpy(compute_candidate_features(sentences, candidates)).half().contiguous(), targets)


@torch.inference_mode()
def sample_candidate_sets(sampler: ExampleSampler, detector: RelevanceDetector, count: int) -> list[CandidateSet]:
    """Return up to `count` training examples, of which about half are padded."""
    examples = (
        sampler.sample_padded_example() if index % 2 else sampler.sample_unpadded_example()
        for index in create_progress_bar(range(count), "Building examples", unit="essay")
    )
    return [result for example in examples if (result := CandidateSet.from_example(example, detector))]


def fit_layers(candidate_sets: Sequence[CandidateSet], detector: RelevanceDetector) -> None:
    """Train the MLP of `detector`, with a softmax over each essay's candidates and a zero logit for no passage."""
    torch.manual_seed(0)
    sample = torch.cat([candidates.features[::20] for candidates in candidate_sets[:5000]]).float()
    mean, scale = sample.mean(0), sample.std(0)
    layers = [nn.Linear(*sizes) for sizes in pairwise(LAYER_SIZES)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2], nn.Flatten(-2))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    step_count = ROUND_COUNT * EPOCHS_PER_ROUND * math.ceil(len(candidate_sets) / BATCH_SIZE)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count, pct_start=0.05)

    @torch.no_grad()
    def select_hard_candidates(candidates: CandidateSet) -> tuple[Tensor, Tensor]:
        features = (candidates.features - mean) / scale
        priorities = network(features).masked_fill(candidates.targets, torch.inf)
        indices = priorities.topk(min(HARD_CANDIDATE_COUNT, len(priorities))).indices
        return features[indices], candidates.targets[indices].long()

    for _ in create_progress_bar(range(ROUND_COUNT), "Training", unit="round"):
        selected_features, selected_targets = zip(*map(select_hard_candidates, candidate_sets), strict=True)
        features = pad_sequence(list(selected_features), batch_first=True)
        targets = pad_sequence(list(selected_targets), batch_first=True, padding_value=-1)
        targets = torch.cat([targets, (targets < 1).all(1, keepdim=True)], 1)  # the last class is "no passage"
        for _ in range(EPOCHS_PER_ROUND):
            for batch in torch.randperm(len(features)).split(BATCH_SIZE):
                # An essay's candidates share one dropout mask, so that their logits stay comparable.
                dropout_mask = F.dropout(torch.ones(len(batch), 1, LAYER_SIZES[0]), FEATURE_DROPOUT)
                logits = F.pad(network(features[batch] * dropout_mask), (0, 1)).masked_fill(
                    targets[batch] < 0, -torch.inf
                )
                target_logits = logits.masked_fill(targets[batch] < 1, -torch.inf)
                (logits.logsumexp(1) - target_logits.logsumexp(1)).mean().backward()
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()

    # Fold the standardization into the first layer.
    layers[0].weight.data /= scale
    layers[0].bias.data -= layers[0].weight.data @ mean
    for index, layer in enumerate(layers):
        detector.get_buffer(f"layer_{index}").copy_(
            convert_to_fixed_point(torch.cat([layer.weight.T, layer.bias[None]]))
        )


def fit_threshold(essays: Sequence[Essay], detector: RelevanceDetector) -> None:
    """Store the lowest threshold at which no genre of the unpadded `essays` exceeds `MAX_FALSE_POSITIVE_RATE`."""
    log_odds: dict[str, list[float]] = {genre: [] for genre in GENRES}
    for essay in essays:
        if candidates := CandidateSet.from_example(Example(b"".join(essay.sentences)), detector):
            logits = detector.compute_logits(candidates.features.double().numpy())
            log_odds[essay.genre].append(torch.from_numpy(logits).logsumexp(0).item())
    thresholds = [
        torch.tensor(values).quantile(1 - MAX_FALSE_POSITIVE_RATE)
        for values in log_odds.values()
        if len(values) >= MIN_CALIBRATION_ESSAYS
    ]
    detector.threshold.copy_(convert_to_fixed_point(torch.stack(thresholds).max()))


def save_detector(detector: RelevanceDetector) -> None:
    """Replace the package's tables with those of `detector`."""
    with write_file_atomically(RELEVANCE_TABLES_PATH) as temporary_path:
        save_file(detector.state_dict(), temporary_path, {"terms": TERMS})


def main() -> None:
    """Parse the command line, fit the detector and replace its file."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_arguments(parser)
    paths, normalize = vars(parser.parse_args()), load_normalizer()
    essays = read_essays(paths, normalize)
    train_essays = [essay for essay in essays if essay.split == "train"]
    detector = fit_word_tables(train_essays)
    sampler = ExampleSampler(train_essays, detector, normalize, seed=0)
    fit_layers(sample_candidate_sets(sampler, detector, EXAMPLE_COUNT), detector)
    fit_threshold([essay for essay in essays if essay.split == "dev"], detector)
    save_detector(detector)


if __name__ == "__main__":
    main()
