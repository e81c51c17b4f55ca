"""MultiTraitBERT's baselines: Huber regression and RBF SVR over TF-IDF, truncated SVD and three structural features."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import HuberRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR

from configuration_tat import Trait
from data_tat.errors import InputError
from data_tat.labels import LabeledEssays
from data_tat.splits import IndexArray
from essay_tat.training.trainer import Trainer, TrainingContext
from evaluate_tat.agreement import FloatArray

# The paper gives none of these hyperparameters. They were tuned on validation essays, for targets scaled to [0, 1].
REGRESSORS = {
    "huber": partial(HuberRegressor, alpha=3.0, max_iter=1000),
    "svr": partial(SVR, kernel="rbf", C=0.3, epsilon=0.05),
}
TFIDF_FEATURES_PER_SVD_COMPONENT = 20
MIN_LONG_ESSAY_WORDS = 400
SENTENCE_PATTERN = re.compile(r"[^\W_][^.!?]*")


@dataclass
class SklearnPredictor:
    """One fitted scikit-learn regressor per trait. It implements `Predictor`.

    Attributes:
        traits: The rubric's traits.
        feature_extractor: Maps cleaned texts to features.
        regressors: For each trait, a regressor from those features to its score scaled to [0, 1].
    """

    traits: Sequence[Trait]
    feature_extractor: FeatureUnion
    regressors: list[Any]

    def predict(self, texts: Sequence[str]) -> FloatArray:
        """See `Predictor.predict`."""
        features = self.feature_extractor.transform([clean_text(text) for text in texts])
        scores = [
            trait.min + trait.span * regressor.predict(features)
            for trait, regressor in zip(self.traits, self.regressors, strict=True)
        ]
        return np.stack(scores, axis=1)


class SklearnTrainer(Trainer):
    """Fits the baseline that `recipe.regressor` names. It is not calibrated, and ignores the validation set.

    Args:
        context: The run's data and settings.
    """

    produces_model = False

    def __init__(self, context: TrainingContext) -> None:
        self.context = context

    def fit(self, train: IndexArray, validation: IndexArray | None, fit_name: str) -> SklearnPredictor:
        """See `Trainer.fit`."""
        context = self.context
        predictor = fit_regressors(str(context.recipe.regressor), context.essays.select_rows(train), context.seed)
        context.on_fit()
        return predictor


def fit_regressors(regressor_name: str, train_essays: LabeledEssays, seed: int) -> SklearnPredictor:
    """Fit the feature extractor, and one regressor per trait on the essays that have its target.

    Args:
        regressor_name: A key of `REGRESSORS`.
        train_essays: The training essays.
        seed: The seed of the SVD, which is the only random step.

    Returns:
        The fitted predictor.

    Raises:
        InputError: If `regressor_name` is unknown, or a trait has no targets.
    """
    if regressor_name not in REGRESSORS:
        raise InputError(f"There is no baseline {regressor_name!r}; use one of {', '.join(REGRESSORS)}.")
    texts = [clean_text(text) for text in train_essays.texts]
    feature_extractor = _build_feature_extractor(texts, seed)
    features = feature_extractor.fit_transform(texts)
    regressors = []
    for trait, targets in zip(train_essays.rubric.traits, train_essays.targets.T, strict=True):
        has_target = ~np.isnan(targets)
        if not has_target.any():
            raise InputError(f"{trait.name!r} has no marks among the training essays. Mark more, or leave it out.")
        scaled_targets = (targets[has_target] - trait.min) / trait.span
        regressors.append(REGRESSORS[regressor_name]().fit(features[has_target], scaled_targets))
    return SklearnPredictor(train_essays.rubric.traits, feature_extractor, regressors)


def clean_text(text: str) -> str:
    """Apply the paper's cleaning: decode HTML entities, and collapse white space to single spaces."""
    return " ".join(html.unescape(text).split())


def compute_structural_features(texts: Sequence[str]) -> FloatArray:
    """Return each text's word count, mean word length and sentence count, of shape (texts, 3)."""
    features = []
    for text in texts:
        words = text.split()
        mean_word_length = sum(map(len, words)) / max(len(words), 1)
        features.append([len(words), mean_word_length, len(SENTENCE_PATTERN.findall(text))])
    return np.array(features, dtype=float)


def select_tfidf_feature_count(texts: Sequence[str]) -> int:
    """Return the paper's TF-IDF vocabulary size: 2,000 for short essays and 4,000 for long ones."""
    median_word_count = np.median([len(text.split()) for text in texts])
    return 2000 if median_word_count < MIN_LONG_ESSAY_WORDS else 4000


def _build_feature_extractor(texts: Sequence[str], seed: int) -> FeatureUnion:
    """Build the unfitted extractor, with fewer SVD components if the vocabulary or the training set is small."""
    max_features = select_tfidf_feature_count(texts)
    tfidf = TfidfVectorizer(max_features=max_features)
    vocabulary = {word for words in map(tfidf.build_analyzer(), texts) for word in words}
    component_count = min(max_features // TFIDF_FEATURES_PER_SVD_COMPONENT, len(vocabulary) // 2, len(texts) // 2)
    transformers = [make_pipeline(FunctionTransformer(compute_structural_features), StandardScaler())]
    if component_count:
        transformers.append(make_pipeline(tfidf, TruncatedSVD(component_count, random_state=seed)))
    return make_union(*transformers)
