"""Rebuild the distilled encoder in place from the public corpora.

The student is the teacher with a third of its feed-forward neurons. It is pruned in closed form, and then trained with
LoRA to reproduce the teacher's hidden states. Finally its weights are rounded for the int8 kernel. No label is used,
and no essay of ASAP or of a test split.
"""

import argparse
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from safetensors.torch import save_file

from data_tat.atomic_io import write_file_atomically
from essay_tat.builtin.encoder_pruning import prune_encoder
from essay_tat.builtin.encoder_quantization import calibrate_rounding
from essay_tat.builtin.encoder_training import EncoderDistiller
from essay_tat.builtin.general_corpora import read_train_split_assignments
from essay_tat.builtin.general_head import GENERAL_RUBRIC
from essay_tat.builtin.stories import read_stories
from essay_tat.checkpoints.adapters import Adapter, merge_adapter
from essay_tat.checkpoints.manifest import DISTILLED_ADAPTER_PATH
from essay_tat.process_setup import configure_allocator
from essay_tat.training import perturbations
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import Recipe

NEURON_COUNT = 1024
OUTPUT_RANK = 192  # of the feed-forward output weights, which absorb the removed neurons
PRUNING_WINDOW_COUNT, PRUNING_WINDOW_TOKENS = 260, 220
ROUNDING_WINDOW_COUNT = 100
ESSAY_COUNT = 2100
STORY_COUNT, PERTURBED_ESSAY_COUNT, EXCERPT_WORDS = 130, 110, 170
ESSAY_PERTURBATIONS = (perturbations.shuffle_sentences,) * 3 + (perturbations.imitate_beginner,)
EXCERPT_REPEATS = 2


def create_excerpts(essays: Sequence[str], stories: Sequence[str], rng: Random) -> list[str]:
    """Return kinds of text that the essays lack: stories with errors, and disordered or very weak writing."""

    def sample_excerpts(texts: Sequence[str], count: int) -> list[str]:
        return [" ".join(text.split()[:EXCERPT_WORDS]) for text in rng.sample(texts, min(count, len(texts)))]

    excerpts = [perturbations.add_errors(text, rng) for text in sample_excerpts(stories, STORY_COUNT)]
    return excerpts + [
        rng.choice(ESSAY_PERTURBATIONS)(text, rng) for text in sample_excerpts(essays, PERTURBED_ESSAY_COUNT)
    ]


def distill_encoder(essays: Sequence[str], stories: Sequence[str], recipe: Recipe, cache_directory: Path) -> Adapter:
    """Distill the encoder of `recipe`, and print the loss as it falls.

    Args:
        essays: The essays to sample from.
        stories: The stories to sample from.
        recipe: The teacher.
        cache_directory: Where the teacher's hidden states are kept.

    Returns:
        The adapter that turns the teacher into the student.
    """
    rng = Random(0)
    torch.manual_seed(0)
    texts = rng.sample(essays, min(ESSAY_COUNT, len(essays))) + EXCERPT_REPEATS * create_excerpts(essays, stories, rng)
    rng.shuffle(texts)
    pretrained = PretrainedEncoder.from_recipe(recipe, GENERAL_RUBRIC, "auto")
    student = pretrained.create_model()
    windows = [
        student.windower.split_windows(pretrained.tokenize(text)[:PRUNING_WINDOW_TOKENS])[0]
        for text in texts[-PRUNING_WINDOW_COUNT:]
    ]
    adapter = prune_encoder(student.roberta, windows, NEURON_COUNT, OUTPUT_RANK)
    merge_adapter(student.roberta, adapter)
    with FeatureCache(texts, pretrained, student.device, cache_directory) as teacher:
        distiller = EncoderDistiller(student, teacher, texts)
        for losses in batched(distiller.iter_losses(), 50, strict=False):
            print(f"Unexplained variance: {fmean(losses):.4f}")
    adapter, encoder = distiller.extend_adapter(adapter), pretrained.create_model().roberta
    merge_adapter(encoder, adapter)
    return adapter | calibrate_rounding(encoder, windows[:ROUNDING_WINDOW_COUNT])


def main() -> None:
    """Parse the command line, distill the encoder and replace its file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asap2", type=Path, required=True, help="ASAP 2.0's train split, as CSV")
    parser.add_argument("--ellipse", type=Path, required=True, help="ELLIPSE's train split, as CSV")
    parser.add_argument("--stories", type=Path, required=True, help="a table with the columns author and text")
    parser.add_argument("--cache", type=Path, default=Path("runs", "encoder-cache"), help="for the teacher's states")
    arguments = parser.parse_args()

    configure_allocator()
    assignments = read_train_split_assignments(arguments.asap2, arguments.ellipse)
    essays = [text for assignment in assignments for text in assignment.essays.texts]
    stories = read_stories(arguments.stories, held_out=False)
    adapter = distill_encoder(essays, stories, Recipe(distilled=False), arguments.cache)
    with write_file_atomically(DISTILLED_ADAPTER_PATH) as temporary_path:
        save_file({name: tensor.contiguous() for name, tensor in adapter.items()}, temporary_path)


if __name__ == "__main__":
    main()
