"""The discourse labeler's weights: a vocabulary, an ensemble of networks, their calibration and a genre classifier."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from data_tat.atomic_io import write_directory_atomically
from essay_tat.feedback_generation.structure.features import (
    EssayFeatures,
    Lexicon,
    TokenizedEssay,
    build_index,
    compute_features,
)
from essay_tat.feedback_generation.structure.network import CLASS_COUNT, Batch, DiscourseNetwork
from essay_tat.resources import DISCOURSE_MODEL_PATHS

CONFIG_FILE, VOCABULARY_FILE, WEIGHTS_FILE = (path.name for path in DISCOURSE_MODEL_PATHS)
MAX_GENRE_NGRAM_COUNT = 10_000
GENRE_PROBABILITY_SCALE = 0.2  # of class probabilities, relative to the unit-length n-gram vector


class DiscourseModel(nn.Module):
    """Everything that is fitted.

    Attributes:
        lexicon: The general words.
        ngram_index: The id of each n-gram, most frequent first.
        networks: The ensemble.
        temperature: The divisor that makes class logits calibrated.
        class_biases: What is added to class logits to choose a class, of shape (classes,). It favors rare classes.
        genre_idf: The inverse document frequency of the genre classifier's n-grams.
        genre_head: A logistic regression from `compute_genre_features` to whether the essay is an argument.
    """

    def __init__(self, words: Sequence[str], ngrams: Sequence[str], network_count: int) -> None:
        super().__init__()
        self.lexicon, self.ngram_index = Lexicon(words), build_index(ngrams)
        self.networks = nn.ModuleList(
            DiscourseNetwork(len(self.lexicon.token_index), len(ngrams)) for _ in range(network_count)
        )
        self.temperature, self.class_biases = nn.Buffer(torch.ones(())), nn.Buffer(torch.zeros(CLASS_COUNT))
        self.genre_idf = nn.Buffer(torch.ones(min(len(ngrams), MAX_GENRE_NGRAM_COUNT)))
        self.genre_head = nn.Linear(len(self.genre_idf) + CLASS_COUNT, 1)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the model that `save` wrote to `directory`, in evaluation mode."""
        config, vocabulary = (json.loads((directory / name).read_bytes()) for name in (CONFIG_FILE, VOCABULARY_FILE))
        with torch.random.fork_rng(devices=[]):  # initialization must not advance the caller's random state
            model = cls(vocabulary["words"], vocabulary["ngrams"], config["network_count"])
        model.load_state_dict(load_file(directory / WEIGHTS_FILE))
        return model.eval()

    def save(self, directory: Path, terms: str) -> None:
        """Replace `directory` with this model in half precision. `terms` credits the data that it was fitted on."""
        documents = {
            CONFIG_FILE: {"network_count": len(self.networks), "terms": terms},
            VOCABULARY_FILE: {"words": self.lexicon.words, "ngrams": list(self.ngram_index)},
        }
        with write_directory_atomically(directory, [*documents, WEIGHTS_FILE], overwrite=True) as staging_directory:
            for name, document in documents.items():
                (staging_directory / name).write_text(json.dumps(document) + "\n", encoding="utf-8")
            weights = {name: tensor.half() for name, tensor in self.state_dict().items()}
            save_file(weights, staging_directory / WEIGHTS_FILE)

    def compute_features(self, essay: TokenizedEssay) -> EssayFeatures:
        """Return the networks' input for `essay`, which must have a sentence."""
        return compute_features(essay, self.lexicon, self.ngram_index)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the ensemble's mean of `DiscourseNetwork.forward`, without calibration."""
        class_logits, presence_logits = zip(*(network(batch) for network in self.networks), strict=True)
        return torch.stack(class_logits).mean(0), torch.stack(presence_logits).mean(0)

    def count_genre_ngrams(self, features: EssayFeatures) -> Tensor:
        """Return the number of sentences that have each of the genre classifier's n-grams."""
        return torch.from_numpy(features.ngram_ids).bincount(minlength=len(self.genre_idf))[: len(self.genre_idf)]

    def compute_genre_features(self, features: EssayFeatures) -> Tensor:
        """Return an essay's TF-IDF vector, followed by each class's highest probability in any sentence."""
        # Paragraphs are hidden, because most non-arguments in the training data have none.
        batch = Batch.from_features([replace(features, paragraph_features=np.zeros_like(features.paragraph_features))])
        tf_idf = nn.functional.normalize(self.count_genre_ngrams(features).log1p() * self.genre_idf, dim=0)
        return torch.cat([tf_idf, GENRE_PROBABILITY_SCALE * self(batch)[0][0].softmax(1).amax(0)])
