"""Fit the classifier that tells arguments from stories and source-based answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from datasets_asap import corpus as asap
from essay_tat.feedback_generation.structure.features import TokenizedEssay
from essay_tat.feedback_generation.structure.labeler import MIN_ARGUMENT_PROBABILITY, MIN_CLEAR_ARGUMENT_PROBABILITY
from essay_tat.feedback_generation.structure.model import DiscourseModel
from flags_tat import PLACEHOLDER_NAME

ASAP_ARGUMENT_PROMPTS = (1, 2)
MAX_ASAP_PROMPT_ESSAYS = 600
L2_PENALTY = 0.1


@dataclass(frozen=True)
class PromptTexts:
    """Texts of one genre, which are held out together."""

    name: str
    is_argument: bool
    texts: list[str]


def read_asap_prompts(path: str | Path) -> list[PromptTexts]:
    """Read a sample of each ASAP prompt. Anonymization tags become a name, or they would identify the corpus."""
    prompts = []
    for prompt in asap.PROMPTS:
        essays = asap.read_essays(path, prompt)[:MAX_ASAP_PROMPT_ESSAYS]
        texts = [re.sub(r"@[A-Z]+\d*", PLACEHOLDER_NAME, essay.text) for essay in essays]
        prompts.append(PromptTexts(f"ASAP {prompt}", prompt in ASAP_ARGUMENT_PROMPTS, texts))
    return prompts


@torch.no_grad()
def fit_genre_classifier(model: DiscourseModel, prompts: Sequence[PromptTexts]) -> list[list[str]]:
    """Fit `model.genre_idf` and `model.genre_head` in place, and cross-validate them by prompt.

    Args:
        model: A model whose networks are trained.
        prompts: At least two prompts of arguments, and two of other texts.

    Returns:
        A table of the share of each prompt's texts that pass each threshold, when that prompt is held out.
    """
    features, prompt_indices = [], []
    for index, prompt in enumerate(prompts):
        for text in filter(str.strip, prompt.texts):
            features.append(model.compute_features(TokenizedEssay.from_text(text)))
            prompt_indices.append(index)
    essay_counts = sum((model.count_genre_ngrams(essay) > 0 for essay in features), torch.ones(len(model.genre_idf)))
    model.genre_idf.copy_(1 - (essay_counts / (len(features) + 1)).log())
    inputs = sparse.vstack([sparse.csr_array(model.compute_genre_features(essay)[None].numpy()) for essay in features])
    labels = np.array([prompts[index].is_argument for index in prompt_indices])

    classifier = LogisticRegression(alpha=L2_PENALTY, class_weight="balanced", max_iter=300)
    rows = [["held-out prompt", "argument", "gets an outline", "may be told what is missing"]]
    for index, prompt in enumerate(prompts):
        is_held_out = np.equal(prompt_indices, index)
        classifier.fit(inputs[~is_held_out], labels[~is_held_out])
        probabilities = classifier.predict_proba(inputs[is_held_out])[:, 1]
        thresholds = MIN_ARGUMENT_PROBABILITY, MIN_CLEAR_ARGUMENT_PROBABILITY
        shares = [f"{np.mean(probabilities >= threshold):.1%}" for threshold in thresholds]
        rows.append([prompt.name, "yes" if prompt.is_argument else "no", *shares])
    classifier.fit(inputs, labels)
    model.genre_head.load_state_dict(
        {"weight": torch.tensor(classifier.coef_), "bias": torch.tensor(classifier.intercept_)}
    )
    return rows
