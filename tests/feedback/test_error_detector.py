"""The dictionary, the rules, and how the tagger's predictions become corrections."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from essay_tat.feedback_generation.errors import edits, spelling
from essay_tat.feedback_generation.errors.context import EssayContext
from essay_tat.feedback_generation.errors.corrections import MESSAGES, build_tagger_error
from essay_tat.feedback_generation.errors.detector import ErrorDetector
from essay_tat.feedback_generation.errors.edits import Edit
from essay_tat.feedback_generation.errors.tagger import ErrorTagger
from essay_tat.feedback_generation.errors.words import split_words
from essay_tat.feedback_records import ERROR_TYPE_NAMES


def apply_suggestions(text, errors):
    for error in reversed(errors):
        text = text[: error["start"]] + error["suggestions"][0] + text[error["end"] :]
    return text


def build_error(text, word_text, probabilities):
    context = EssayContext(text)
    return build_tagger_error(context, [word.text for word in context.words].index(word_text), probabilities)


@pytest.mark.parametrize(
    ("text", "expected_text", "expected_type"),
    [
        ("It happend to my freind.", "It happened to my friend.", "spelling"),
        ("Finaly, we ate alot.", "Finally, we ate a lot.", "spelling"),
        ("Both familys came with out us.", "Both families came without us.", "spelling"),
        ("😀 She didnt come.", "😀 She didn't come.", "apostrophe"),
        ("Then i’m home. we speak english.", "Then I’m home. We speak English.", "capitalization"),
        ("He has a apple and an banana.", "He has an apple and a banana.", "article"),
        ("We went to the the park.", "We went to the park.", "wording"),
        ("We left.Then it rained,and we ran.", "We left. Then it rained, and we ran.", "punctuation"),
        ("She runned home.", "She ran home.", "verb_form"),
        ("You should of come.", "You should have come.", "confused_word"),
    ],
)
def test_rules_correct_text(error_detector, text, expected_text, expected_type):
    (errors,) = error_detector.find_errors([text])
    assert apply_suggestions(text, errors) == expected_text
    assert {error["type"] for error in errors} == {expected_type}


@pytest.mark.parametrize(
    "text",
    [
        "My favourite colour is grey, and my favorite color is gray. I realise that we travelled.",
        "Thabo met Siddharth and Oyelaran in Kisumu.",
        "@PERSON1 and @CAPS2 met in @LOCATION1.",
        "“I dunno nuthin' about dat,” he said.",
        "It takes an hour to see a university, an MRI and a one-eyed cat.",
        "Bring pens, e.g. red ones, at 5 p.m. or so. See www.exampel.org for more.",
        "“Why?” she asked. We waited... and waited.",
        "The line wraps\nin the middle of a sentence.",
        "A driverless car drove through the rainforest.",
        "The bobber sank.",
        "",
        " \n",
    ],
)
def test_correct_text_has_no_errors(error_detector, text):
    assert next(error_detector.find_errors([text])) == []


def test_offensive_word_is_not_suggested(error_detector):
    (error,) = next(error_detector.find_errors(["He is a bastrad."]))
    assert (error["type"], error["suggestions"]) == ("spelling", [])


def test_unreported_unknown_word_is_suspect(error_detector):
    assert next(error_detector.analyze_texts(["We ate falooda."])) == ([], [(7, 14)])


@pytest.mark.parametrize(
    ("text", "word_text", "edit", "expected_text"),
    [
        ("However we won.", "we", Edit("punctuation", "insert", ","), "However, we won."),
        ("I think, that it is.", ",", Edit("punctuation", "delete"), "I think that it is."),
        ("We won it was fun.", "it", edits.RUN_ON, "We won. It was fun."),
        ("We won, it was fun.", ",", edits.COMMA_SPLICE, "We won. It was fun."),
        ("She has idea.", "idea", Edit("article", "insert", "a"), "She has an idea."),
        ("Graph shows it.", "Graph", Edit("article", "insert", "the"), "The graph shows it."),
        ("The life is short.", "The", Edit("article", "delete"), "Life is short."),
        ("We can to go.", "to", Edit("preposition", "delete"), "We can go."),
        ("He go home.", "go", Edit("agreement", "inflect", "VBZ"), "He goes home."),
        ("Their is one.", "Their", Edit("confused_word", "replace", "there"), "There is one."),
        ("We home went.", "home", edits.SWAP, "We went home."),
        ("My dogs bowl is red.", "dogs", edits.TO_POSSESSIVE, "My dog's bowl is red."),
    ],
)
def test_edit_gives_exact_text(text, word_text, edit, expected_text):
    error = build_error(text, word_text, {edit: 0.999})
    assert error["type"] == edit.error_type
    assert apply_suggestions(text, [error]) == expected_text


def test_uncertain_correction_has_no_suggestion():
    probabilities = {Edit("preposition", "replace", word): 0.333 for word in ("on", "at", "to")}
    assert build_error("We sat in it.", "in", probabilities)["suggestions"] == []
    assert build_error("We sat in it.", "in", {Edit("preposition", "replace", "on"): 0.3}) is None


def test_quotations_and_names_are_exempt_from_grammar():
    edit = Edit("agreement", "replace", "were")
    assert build_error("We was robbed.", "was", {edit: 0.999})
    assert build_error('"We was robbed," he said.', "was", {edit: 0.999}) is None
    assert build_error("We met Hope today.", "Hope", {Edit("article", "insert", "the"): 0.999}) is None
    assert build_error("We met Hope today.", "Hope", {edits.TO_LOWERCASE: 0.999}) is None


def test_optional_comma_is_not_an_error():
    assert build_error("We ate, sang and left.", "and", {Edit("punctuation", "insert", ","): 0.999}) is None
    assert build_error("We ate, and left.", ",", {Edit("punctuation", "delete"): 0.999}) is None


def test_every_edit_has_a_type_and_a_message():
    for edit in edits.EDITS[1:]:
        assert edit.error_type in ERROR_TYPE_NAMES
        assert edit in MESSAGES or edit[:2] in MESSAGES


def test_long_text_has_a_state_for_each_word(error_detector):
    words = split_words("The lantern whispered. " * 30 + "and then " * 100)
    states = error_detector.encoder.encode_words(words)
    assert states.shape == (len(words), 32)
    assert states.isfinite().all()


FRAGMENTS = ["the", "The", "a", "i", "dogs", "go", "it's", "freind", "Hope", "@CAPS1", "5", "é", "\ud800", "\u200b"]
FRAGMENTS += [*".,!?'\"-", "\n", "\n\n", *[" "] * 12]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(fragments=st.lists(st.sampled_from(FRAGMENTS), max_size=40), seed=st.integers(0, 100))
def test_errors_are_ordered_and_in_bounds_for_any_predictions(error_detector, fragments, seed):
    torch.manual_seed(seed)
    tagger = ErrorTagger(hidden_size=32, width=4).requires_grad_(False).eval()
    tagger.edit_output.weight *= 300
    text, previous_end = "".join(fragments), 0
    for error in next(ErrorDetector(error_detector.encoder, tagger).find_errors([text])):
        assert previous_end <= error["start"] < error["end"] <= len(text)
        assert text[error["start"] : error["end"]] not in error["suggestions"]
        previous_end = error["end"]


@pytest.mark.parametrize("word", ["teh", "freind", "wouldd'nt", "nesesarily", "zzqx", "a"])
def test_letter_filter_keeps_every_neighbor(word):
    max_distance = 1 if len(word) < 4 else 2 if len(word) < 8 else 3
    assert spelling._find_neighbors(word) == {
        other
        for other in spelling._build_search_index().words
        if abs(len(other) - len(word)) <= 2 and OSA.distance(word, other) <= max_distance
    }
