"""Rebuild the error tagger in place from the public corpora. An interrupted run resumes from its cache."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from data_tat.atomic_io import recover_interrupted_writes
from essay_tat.builtin.stories import read_stories
from essay_tat.builtin.tagger_corpora import TERMS, read_top_essays
from essay_tat.builtin.tagger_examples import encode_with_cache, synthesize_passages
from essay_tat.checkpoints.manifest import TAGGER_DIRECTORY
from essay_tat.feedback_generation.errors.edits import EDIT_INDICES
from essay_tat.feedback_generation.errors.encoding import WordEncoder
from essay_tat.feedback_generation.errors.tagger import ErrorTagger, LexicalFeatures
from essay_tat.progress import create_progress_bar
from essay_tat.training.error_synthesis import LabeledWord

WIDTH = 192
DROPOUT = 0.15
EPOCH_COUNT = 5
PASSAGES_PER_BATCH = 6
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.1
IGNORED_LABEL = -100


@dataclass(frozen=True)
class TaggerExample:
    """One passage's inputs, and its labels of shape (words,), which index `EDITS` or are `IGNORED_LABEL`."""

    states: Tensor
    features: LexicalFeatures
    labels: Tensor

    @classmethod
    def from_passage(cls, passage: Sequence[LabeledWord], encoder: WordEncoder, cache_directory: Path) -> Self:
        """Encode a passage, or read its states from `cache_directory`."""
        words = [word for word, _ in passage]
        labels = torch.tensor([IGNORED_LABEL if edit is None else EDIT_INDICES[edit] for _, edit in passage])
        return cls(encode_with_cache(encoder, words, cache_directory), LexicalFeatures.from_words(words), labels)


def compute_loss(tagger: ErrorTagger, examples: Sequence[TaggerExample]) -> Tensor:
    """Return the mean cross-entropy of the words of `examples`, which are read as one text."""
    fields = zip(*(vars(example.features).values() for example in examples), strict=True)
    logits = tagger(
        torch.cat([example.states for example in examples]).float(), LexicalFeatures(*map(torch.cat, fields))
    )
    return F.cross_entropy(logits, torch.cat([example.labels for example in examples]), ignore_index=IGNORED_LABEL)


def fit_tagger(examples: Sequence[TaggerExample]) -> ErrorTagger:
    """Train a tagger on `examples` from a fixed seed, and return it in evaluation mode."""
    torch.manual_seed(0)
    sampled_states = torch.cat([example.states[::10] for example in examples]).float()
    tagger = ErrorTagger(sampled_states.shape[1], WIDTH, DROPOUT)
    tagger.state_mean, tagger.state_scale = sampled_states.mean(0), sampled_states.std(0)
    optimizer = torch.optim.AdamW(tagger.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    step_count = EPOCH_COUNT * math.ceil(len(examples) / PASSAGES_PER_BATCH)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 50, 1 - step / step_count))
    for _ in create_progress_bar(range(EPOCH_COUNT), "Training", unit="epoch"):
        for batch_indices in torch.randperm(len(examples)).split(PASSAGES_PER_BATCH):
            compute_loss(tagger, [examples[index] for index in batch_indices.tolist()]).backward()
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    return tagger.eval()


def main() -> None:
    """Parse the command line, train the tagger and replace its files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asap", type=Path, required=True, help="Kaggle's training_set_rel3.tsv")
    parser.add_argument("--asap2", type=Path, required=True, help="ASAP 2.0's train split, as CSV")
    parser.add_argument("--ellipse", type=Path, required=True, help="ELLIPSE's train split, as CSV")
    parser.add_argument("--stories", type=Path, required=True, help="a table with the columns author and text")
    parser.add_argument("--cache", type=Path, default=Path("runs", "tagger-cache"), help="for the encoder's states")
    arguments = parser.parse_args()

    texts_by_corpus = read_top_essays(arguments.asap, arguments.asap2, arguments.ellipse)
    passages = synthesize_passages(texts_by_corpus | {"stories": read_stories(arguments.stories, held_out=False)})
    encoder = WordEncoder.load("fp32")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    recover_interrupted_writes(arguments.cache)
    examples = [
        TaggerExample.from_passage(passage, encoder, arguments.cache)
        for passage in create_progress_bar(passages, "Encoding", unit="passage")
    ]
    fit_tagger(examples).save(TAGGER_DIRECTORY, TERMS)


if __name__ == "__main__":
    main()
