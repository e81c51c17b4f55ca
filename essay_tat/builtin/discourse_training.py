"""Fit the discourse labeler's vocabulary and networks on PERSUADE."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from essay_tat.builtin.discourse_corpora import AnnotatedEssay
from essay_tat.feedback_generation.structure.features import (
    Lexicon,
    TokenizedEssay,
    extract_ngrams,
)
from essay_tat.feedback_generation.structure.model import DiscourseModel
from essay_tat.feedback_generation.structure.network import NO_ELEMENT, Batch, DiscourseNetwork

TOPIC_COUNT = 15  # PERSUADE's prompts
MIN_WORD_TOPIC_COUNT, MIN_WORD_ESSAY_RATIO = (
    5,
    0.01,
)  # a general word is in that share of the essays of that many topics
MIN_NGRAM_ESSAY_COUNT, MAX_NGRAM_COUNT = 10, 20_000
EPOCH_COUNT, BATCH_SIZE = 6, 16
LEARNING_RATE, EMBEDDING_LEARNING_RATE, WEIGHT_DECAY = 4e-3, 5e-3, 0.05
PRESENCE_LOSS_WEIGHT = 0.5
TEMPERATURES, PRIOR_EXPONENTS = np.arange(0.7, 2, 0.05).tolist(), np.arange(0, 1, 0.05).tolist()

type LabeledBatch = tuple[Batch, Tensor, Tensor]  # with class shares and the presence of each type


def cluster_topics(texts: Sequence[str]) -> NDArray[np.int32]:
    """Return the index of each text's topic, which stands for its prompt."""
    pipeline = make_pipeline(
        TfidfVectorizer(max_features=3000, stop_words="english", sublinear_tf=True),
        TruncatedSVD(TOPIC_COUNT + 5, random_state=0),
        Normalizer(),
        KMeans(TOPIC_COUNT, n_init=5, random_state=0),
    )
    return pipeline.fit_predict(texts)


def build_lexicon(essays: Sequence[TokenizedEssay], topics: NDArray[np.int32]) -> Lexicon:
    """Select the tokens that are frequent under many `topics`, which has one index for each of `essays`."""
    essay_counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for essay, topic in zip(essays, topics, strict=True):
        essay_counts[topic].update(set().union(*essay.tokens))
    topic_sizes = np.bincount(topics)
    ratios = defaultdict(list)
    for topic, counts in essay_counts.items():
        for word, count in counts.items():
            if count >= max(2, MIN_WORD_ESSAY_RATIO * topic_sizes[topic]) and not word[0].isdigit():
                ratios[word].append(count / topic_sizes[topic])
    words = [word for word in ratios if len(ratios[word]) >= MIN_WORD_TOPIC_COUNT]
    return Lexicon(sorted(words, key=lambda word: (-sum(ratios[word]), word)))


def select_ngrams(essays: Sequence[TokenizedEssay], lexicon: Lexicon) -> list[str]:
    """Return the n-grams that the most `essays` share, most frequent first."""
    counts: Counter[str] = Counter()
    for essay in essays:
        counts.update(set().union(*map(extract_ngrams, lexicon.generalize_tokens(essay))))
    ngrams = [ngram for ngram, count in counts.items() if count >= MIN_NGRAM_ESSAY_COUNT]
    return sorted(ngrams, key=lambda ngram: (-counts[ngram], ngram))[:MAX_NGRAM_COUNT]


def build_batches(model: DiscourseModel, essays: Sequence[AnnotatedEssay]) -> list[LabeledBatch]:
    """Compute the features and targets of `essays`, and group them by their number of sentences."""
    groups = defaultdict(list)
    for essay in essays:
        tokenized = TokenizedEssay.from_text(essay.text)
        example = (
            model.compute_features(tokenized),
            essay.compute_class_shares(tokenized.spans),
            essay.compute_presence(),
        )
        groups[len(tokenized.spans)].append(example)
    chunks = (
        zip(*chunk, strict=True) for group in groups.values() for chunk in batched(group, BATCH_SIZE, strict=False)
    )
    return [
        (Batch.from_features(inputs), torch.tensor(np.stack(shares)), torch.tensor(np.stack(presence)).float())
        for inputs, shares, presence in chunks
    ]


def train_network(network: DiscourseNetwork, batches: Sequence[LabeledBatch]) -> None:
    """Train `network` in place, and leave it in evaluation mode."""
    embedding_weight, *other_weights = network.train().parameters()
    parameter_groups = [{"params": [embedding_weight]}, {"params": other_weights}]
    optimizer = torch.optim.AdamW(parameter_groups, weight_decay=WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [EMBEDDING_LEARNING_RATE, LEARNING_RATE], EPOCH_COUNT * len(batches), pct_start=0.1
    )
    for _ in range(EPOCH_COUNT):
        for index in torch.randperm(len(batches)).tolist():
            batch, class_shares, presence = batches[index]
            class_logits, presence_logits = network(batch)
            # Losses are summed, so that a sentence has the same weight in a batch of any size.
            class_loss = cross_entropy(class_logits.flatten(0, 1), class_shares.flatten(0, 1), reduction="sum")
            presence_loss = binary_cross_entropy_with_logits(presence_logits, presence, reduction="sum")
            optimizer.zero_grad()
            (class_loss + PRESENCE_LOSS_WEIGHT * presence_loss).backward()
            optimizer.step()
            scheduler.step()
    network.eval()


def compute_f1_scores(labels: ArrayLike, predictions: ArrayLike) -> NDArray[np.float64]:
    """Return the F1 of each element type, from class indices. Labeling a sentence of `NO_ELEMENT` is an error too."""
    return f1_score(labels, predictions, labels=range(NO_ELEMENT), average=None, zero_division=0)


@torch.no_grad()
def calibrate_model(model: DiscourseModel, batches: Sequence[LabeledBatch]) -> None:
    """Set the temperature with the lowest log loss, and the class biases with the highest macro F1, on `batches`."""
    logits = torch.cat([model(batch)[0].flatten(0, 1) for batch, *_ in batches])
    labels = torch.cat([class_shares.flatten(0, 1) for _, class_shares, _ in batches]).argmax(1)
    model.temperature.fill_(min(TEMPERATURES, key=lambda value: cross_entropy(logits / value, labels).item()))
    # One exponent on the class frequencies overfits less than a free bias for each class.
    log_counts = labels.bincount(minlength=logits.shape[1]).log1p()
    candidates = [-exponent * log_counts for exponent in PRIOR_EXPONENTS]
    model.class_biases.copy_(
        max(candidates, key=lambda biases: compute_f1_scores(labels, (logits + biases).argmax(1)).mean())
    )


def fit_discourse_model(
    train: Sequence[AnnotatedEssay], dev: Sequence[AnnotatedEssay], topics: NDArray[np.int32], network_count: int
) -> DiscourseModel:
    """Fit everything but the genre classifier.

    Args:
        train: The essays that the vocabulary and the networks are fitted on.
        dev: The essays that the model is calibrated on.
        topics: The topic index of each of `train`.
        network_count: The size of the ensemble.

    Returns:
        The model, in evaluation mode.
    """
    torch.manual_seed(0)
    tokenized_essays = [TokenizedEssay.from_text(essay.text) for essay in train]
    lexicon = build_lexicon(tokenized_essays, topics)
    model = DiscourseModel(lexicon.words, select_ngrams(tokenized_essays, lexicon), network_count).eval()
    batches = build_batches(model, train)
    for network in model.networks:
        train_network(cast(DiscourseNetwork, network), batches)
    calibrate_model(model, build_batches(model, dev))
    return model
