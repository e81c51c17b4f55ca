"""The length term counts words and runs of punctuation, whatever their tokens."""

import pytest
import tiny
import torch

from configuration_tat import ENCODERS, Rubric, Trait
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import Recipe

RUBRIC = Rubric((Trait("Ideas", 1, 5),))
# These use only characters that the tiny tokenizers know.
TEXT = "The friend whispered until thunder went. Then their lantern got really big. The meadow went crimson."
UNIT_COUNT = 19


def build_encoder(directory, **options):
    return PretrainedEncoder.from_recipe(Recipe(str(directory), neutral_names=False, **options), RUBRIC, "fp32")


def count_trigrams(encoder, text):
    return round(encoder.preprocessor.compute_length_features(encoder.tokenize(text))[1].item() ** 2)


@pytest.mark.parametrize("family", ENCODERS)
def test_spelling_spacing_and_repetition_add_no_length(tmp_path, family):
    encoder = build_encoder(tiny.write_encoder(tmp_path, family))
    for text in (TEXT, TEXT.replace("whispered", "wisspurd"), TEXT.replace(". ", "."), TEXT.replace(".", " . . .")):
        assert count_trigrams(encoder, text) == UNIT_COUNT - 2
    assert count_trigrams(encoder, " ".join([TEXT] * 5)) == count_trigrams(encoder, f"{TEXT} {TEXT}") <= UNIT_COUNT


def test_case_and_apostrophes_add_no_length(encoder):
    encoder = build_encoder(encoder)
    for text in (TEXT.upper(), TEXT.title(), TEXT.replace("went", "didn't", 1), TEXT.replace("big", "naïve")):
        assert count_trigrams(encoder, text) == UNIT_COUNT - 2
    assert count_trigrams(encoder, f"{TEXT} {TEXT.upper()}") == count_trigrams(encoder, f"{TEXT} {TEXT}")


def test_token_trigrams_are_counted_without_count_words(encoder):
    encoder = build_encoder(encoder, count_words=False)
    assert count_trigrams(encoder, TEXT.upper()) > 2 * UNIT_COUNT


def test_feature_cache_and_model_agree(encoder):
    encoder, text = build_encoder(encoder), TEXT.upper()
    with FeatureCache([text], encoder, torch.device("cpu"), None) as features:
        length_features = features.get_length_features([text])[0]
    model = encoder.create_model().half()
    assert torch.equal(model.preprocessor.compute_length_features(encoder.tokenize(text)), length_features)
    assert length_features[1].item() ** 2 == pytest.approx(UNIT_COUNT - 2)
