"""Build and encode the error tagger's training examples."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random

from safetensors.torch import load_file, save_file
from torch import Tensor

from data_tat.atomic_io import write_file_atomically
from essay_tat.builtin.tagger_corpora import iter_clean_passages
from essay_tat.checkpoints.encoders import DEFAULT_ENCODER_REVISION
from essay_tat.feedback_generation.errors.encoding import LAYER_COUNT, WordEncoder
from essay_tat.feedback_generation.errors.words import Word, join_words
from essay_tat.training.error_synthesis import LabeledWord, synthesize_errors

POOL_SIZES = {"asap2": 1000, "stories": 750, "asap": 550, "ellipse": 200}  # in passages
PASSAGE_COUNT = 2500  # sampled from the pool
# Nearly clean passages teach the tagger that good writing has few errors.
ERROR_DENSITIES = (0.15, 0.6, 1.0, 1.0, 1.3)


def synthesize_passages(texts_by_corpus: Mapping[str, Sequence[str]]) -> list[list[LabeledWord]]:
    """Return passages with synthetic errors, in a fixed random order. The corpora are keys of `POOL_SIZES`."""
    pool = [
        (Random(join_words(words)), words)  # with its own generator, a passage's errors do not depend on the others
        for corpus, texts in texts_by_corpus.items()
        for words in islice(iter_clean_passages(texts), POOL_SIZES[corpus])
    ]
    pool.sort(key=lambda item: item[0].random())
    return [synthesize_errors(words, rng, rng.choice(ERROR_DENSITIES)) for rng, words in pool[:PASSAGE_COUNT]]


def encode_with_cache(encoder: WordEncoder, words: Sequence[Word], cache_directory: Path) -> Tensor:
    """Return `encoder.encode_words(words)` in float16, from a file in `cache_directory` if an earlier run wrote it."""
    key = (DEFAULT_ENCODER_REVISION, LAYER_COUNT, [word.separator + word.text for word in words])
    path = cache_directory / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.safetensors"
    if not path.is_file():
        with write_file_atomically(path, is_cache=True) as temporary_path:
            save_file({"states": encoder.encode_words(words).half()}, temporary_path)
    return load_file(path)["states"]
