"""The rubric in the config, and rounding onto it."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configuration_tat import ConfigError, Rubric, TATConfig, Trait
from datasets_asap.corpus import PROMPTS
from postprocessing_tat import round_scores

ENCODER = {"model_type": "roberta", "max_position_embeddings": 514}
SCALE = {"min": 1, "max": 5}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"traits": []}, "at least one trait"),
        ({"traits": ["a", "A"], "scales": {"a": SCALE, "A": SCALE}}, "twice"),
        ({"scales": {"a": {"min": 5, "max": 1}}}, "must be below max"),
        ({"scales": {"a": {"min": 1}}}, "max must be a number"),
        ({"scales": {"a": SCALE | {"step": 3}}}, "steps of 3 do not lead from 1 to 5"),
        ({"scales": {"a": SCALE | {"kind": "style"}}}, "content, structure, mechanics"),
        ({"scales": {"a": SCALE | {"stpe": 1}}}, "unknown setting 'stpe'"),
        ({"scales": {"a": SCALE | {"levels": {"Top": 6}}}}, "not on the scale"),
        ({"scales": {"a": SCALE | {"description": 3}}}, "description must be text"),
        ({"scales": {"a": SCALE | {"level_descriptions": ["Best."]}}}, "must map level names to text"),
        ({"scales": {"a": SCALE | {"level_descriptions": {"Top": "Best."}}}}, "not one of its levels"),
        ({"scales": {"a": SCALE | {"levels": {"Top": 5}, "level_descriptions": {"Top": 5}}}}, "'Top' must be text"),
        ({"reference_length": 0}, "reference_length must be a positive number"),
        ({"total": {"trait": "a", "weights": {"b": 1}}}, "no trait 'b'"),
        ({"total": {"trait": "a", "weights": {"a": 1}}}, "its own parts"),
        (
            {"traits": ["a", "b"], "scales": {"a": SCALE, "b": SCALE}, "total": {"trait": "a", "weights": {"b": 2}}},
            "add up to 2 to 10",
        ),
        ({"window": 511}, "from 1 to 510"),
        ({"format_version": 4}, "Upgrade"),
    ],
)
def test_invalid_config_raises_with_cause(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        TATConfig(**{"traits": ["a"], "scales": {"a": SCALE}, "encoder_config": ENCODER} | settings)


@pytest.mark.parametrize(
    "rubric",
    [PROMPTS[8].rubric, Rubric((Trait("a", 1, 5, 1, None, {"Top": 5}, "Clarity.", {"Top": "Always clear."}),))],
)
def test_a_rubric_survives_saving(tmp_path, rubric):
    TATConfig(**rubric.to_config(), encoder_config=ENCODER).save_pretrained(tmp_path)
    assert TATConfig.from_pretrained(tmp_path).rubric == rubric


def test_level_label_is_omitted_if_it_repeats_the_score():
    trait = Trait("a", 1, 3, levels={"1": 1, "Top": 3})
    assert [trait.get_level_label(score) for score in (1, 2, 3)] == [None, None, "Top"]


def test_scores_round_to_the_nearest_step_within_the_scale():
    rubric = Rubric((Trait("a", 1, 5, 0.5), Trait("b", 1, 9, 2), Trait("c", 0, 1, 0.1)))
    assert round_scores(rubric, [2.3, 4.1, 0.29]) == [2.5, 5, 0.3]
    assert round_scores(rubric, [-7, 40, 0.04]) == [1, 9, 0]


@pytest.mark.parametrize("prompt", [7, 8])
@given(data=st.data())
def test_rounded_traits_sum_to_total_within_one_step_of_raw(prompt, data):
    rubric = PROMPTS[prompt].rubric
    raw = [data.draw(st.floats(trait.min - 3, trait.max + 3)) for trait in rubric.traits]
    scores = dict(zip(rubric.names, round_scores(rubric, raw), strict=True))
    assert scores["holistic"] == sum(weight * scores[name] for name, weight in rubric.total.weights.items())
    for trait, value in itertools.islice(zip(rubric.traits, raw, strict=True), 1, None):
        assert trait.is_valid_score(scores[trait.name])
        assert abs(scores[trait.name] - min(max(value, trait.min), trait.max)) <= 1


def test_joint_rounding_adjusts_traits_nearest_a_rounding_boundary():
    assert round_scores(PROMPTS[7].rubric, [13.3, 3.45, 3.4, 3.25, 3.2]) == [13, 4, 3, 3, 3]
