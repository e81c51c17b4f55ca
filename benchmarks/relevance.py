"""Measure the detector of unrelated passages on essays and prompts that it was not fitted on. It needs no encoder."""

import argparse
import time
from collections.abc import Sequence

import numpy as np
from safetensors.torch import load_file

from benchmarks.gaming.edits import load_expository_paragraphs
from benchmarks.tables import print_table
from essay_tat.builtin.relevance_examples import (
    GENRES,
    Essay,
    Example,
    ExampleSampler,
    add_corpus_arguments,
    insert_passages,
    load_normalizer,
    read_essays,
    split_text,
)
from essay_tat.checkpoints.manifest import RELEVANCE_TABLES_PATH
from relevance_tat import RelevanceDetector

REAL_ESSAY_COUNT, PADDED_ESSAY_COUNT = 250, 60  # per row, and per source of padding
MIN_PADDING_WORDS, MAX_PADDING_WORDS = 50, 100
MIN_OVERLAP = 0.8  # the intersection over union at which a passage counts as located
PADDING_COLUMNS = ("flagged", "located", "left in")


def find_dropped_bytes(detector: RelevanceDetector, text: bytes) -> np.ndarray:
    """Return whether each byte of `text` is in an unrelated passage."""
    mask = np.zeros(len(text), bool)
    for start, end in detector.find_unrelated_sentences(text):
        mask[start:end] = True
    return mask


def measure_padding(detector: RelevanceDetector, example: Example) -> list[float]:
    """Return `PADDING_COLUMNS` for an example with one passage, and whether most of the essay was dropped."""
    dropped, ((start, end),) = find_dropped_bytes(detector, example.text), example.passages
    correct_count = dropped[start:end].sum()
    wrong_count = dropped.sum() - correct_count
    is_located = correct_count >= MIN_OVERLAP * (end - start + wrong_count)
    is_essay_dropped = 2 * wrong_count > len(dropped) - (end - start)
    return [bool(dropped.any()), is_located, 1 - correct_count / (end - start), is_essay_dropped]


def print_results(essays: Sequence[Essay]) -> None:
    """Print a row for each genre's held-out prompts and test essays, and then the detector's speed."""
    detector, normalize = RelevanceDetector(), load_normalizer()
    detector.load_state_dict(load_file(RELEVANCE_TABLES_PATH))
    sampler = ExampleSampler([essay for essay in essays if essay.split not in ("train", "dev")], detector, normalize, 1)
    paragraphs = [split_text(normalize(paragraph)) for paragraph in load_expository_paragraphs()]
    padding_header = [f"{source}: {column}" for source in ("essay", "expository") for column in PADDING_COLUMNS]
    rows = [["genre", "split", "essays", "real: flagged", *padding_header, "essay dropped instead"]]
    for genre in GENRES:
        for split in ("held-out prompt", "test"):
            selected = [essay for essay in essays if (essay.genre, essay.split) == (genre, split)][:REAL_ESSAY_COUNT]
            if not selected:
                continue
            flagged = [find_dropped_bytes(detector, b"".join(essay.sentences)).any() for essay in selected]
            results = []
            for essay in selected[:PADDED_ESSAY_COUNT]:
                excerpt = sampler.sample_excerpt(essay, MIN_PADDING_WORDS, MAX_PADDING_WORDS)
                passages = excerpt, sampler.rng.choice(paragraphs)
                examples = [insert_passages(essay.sentences, [passage], sampler.rng) for passage in passages]
                results.append([measure_padding(detector, example) for example in examples])
            means = np.mean(results, 0)  # (sources, measures)
            cells = [f"{np.mean(flagged):.1%}", *(f"{value:.0%}" for value in means[:, :-1].flat)]
            rows.append([genre, split, str(len(selected)), *cells, f"{means[:, -1].mean():.1%}"])
    print_table(rows)

    words = b"".join(sentence for essay in essays[:200] for sentence in essay.sentences).split()[:20_000]
    start_time = time.process_time()
    detector.find_unrelated_sentences(b" ".join(words))
    print(f"{len(words):,} words of concatenated essays: {time.process_time() - start_time:.1f} s of CPU time")


def main() -> None:
    """Parse the command line, and print the results."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_arguments(parser)
    print_results(read_essays(vars(parser.parse_args()), load_normalizer()))


if __name__ == "__main__":
    main()
