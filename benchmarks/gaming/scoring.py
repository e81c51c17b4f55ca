"""Score texts as a pipeline does, but from cached hidden states, which models with equal encoders share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essays_tat import TokenizedEssay
from modeling_tat import RobertaForTraitAwareScoring
from pipeline_tat import EssayScoringPipeline, Record
from preprocessing_tat import TokenPreprocessor


@dataclass(frozen=True)
class _LoadedEncoder(PretrainedEncoder):
    """Gives `FeatureCache` a loaded model. The cache's keys hash its weights, so a tuned encoder gets its own files."""

    model: RobertaForTraitAwareScoring
    essays: Mapping[str, TokenizedEssay]

    def create_model(self) -> RobertaForTraitAwareScoring:
        """Return the loaded model itself."""
        return self.model

    @cached_property
    def preprocessor(self) -> TokenPreprocessor:
        """The loaded model's preprocessor."""
        return self.model.preprocessor

    def tokenize(self, text: str) -> Tensor:
        """Return the token ids of `text`, which is a key of `essays`."""
        return self.essays[text].ids


@torch.no_grad()
def score_texts(
    scorer: EssayScoringPipeline, texts: Iterable[str], expected_length: float | None, cache_directory: Path
) -> dict[str, Record]:
    """Score texts with the model's own head, and build their records with the pipeline's own postprocessing.

    Args:
        scorer: The model's pipeline.
        texts: The essays, none of them empty. Those with equal token ids are encoded once.
        expected_length: The assignment's length in words, or None for a model that takes none.
        cache_directory: The directory of `FeatureCache`'s files.

    Returns:
        Each text's record. The cache stores states in fp16, so `raw` may differ slightly from the pipeline's.
    """
    model = scorer.model
    essays = {text: TokenizedEssay.from_text(scorer.tokenizer, text) for text in dict.fromkeys(texts)}
    text_by_token_ids = {essay.ids.numpy().tobytes(): text for text, essay in essays.items()}
    encoder = _LoadedEncoder(Path(), model.config, scorer.tokenizer, model, essays)
    length_scale, records = model.config.compute_length_scale(expected_length), {}
    with FeatureCache(text_by_token_ids.values(), encoder, model.device, cache_directory) as features:
        for text, essay in essays.items():
            encoded_text = text_by_token_ids[essay.ids.numpy().tobytes()]
            hidden_states = features.load_hidden_states(encoded_text).to(model.device)
            length_features = features.get_length_features([encoded_text])[0].to(model.device)
            terms = model.head(hidden_states, length_features, length_scale=length_scale)
            mask = model.preprocessor.find_unrelated_tokens(essay.ids)
            records[text] = scorer.build_scored_record(essay, terms.scores, terms.prose_gate, mask, expected_length)
    return records
