import pytest

from configuration_tat import Trait
from data_tat.trait_vocabulary import guess_kind
from essay_tat.trait_matching import match_general_trait

NAMES_BY_GENERAL_TRAIT = {
    "holistic": "holistic; Overall; Total (out of 20); Final grade; Mark; domain1_score; Essay 2 score; Overall Band",
    "ideas": "Ideas; ideas_and_content; prompt_adherence; Task Response; Thesis; Evidence and Commentary; Ideas score; "
    "Sophistication; AO5 Content and Organisation; Evidence/Elaboration; Use of sources; Counterclaims",
    "organization": "Organization; Cohesion; Coherence and Cohesion; narrativity; Organization/Purpose; Structure; "
    "Overall organisation; Paragraphing; Topic sentences",
    "word_choice": "WordChoice; word_choice; Voice; Style; vocabulary; phraseology; Lexical Resource; Language use",
    "sentence_fluency": "Sentence Fluency; syntax; Sentence structure; Sentence variety; Sentences",
    "conventions": "Conventions; grammar; SPaG; AO6 Technical Accuracy; Grammatical Range and Accuracy; Mechanics; "
    "Language Conventions; Accuracy of spelling; Spelling and handwriting",
    None: "Factual accuracy; Accuracy; Historical accuracy; Content accuracy; Accuracy of evidence; Effort grade; Q4; "
    "Correct use of sources; Neatness; Presentation; Q4 score; Content accuracy score; Overall effort; MLA citations",
}


@pytest.mark.parametrize(("expected", "names"), NAMES_BY_GENERAL_TRAIT.items())
def test_name_determines_the_match(expected, names):
    matches = {name: match_general_trait(Trait(name, 1, 4)) for name in names.split("; ")}
    assert matches == dict.fromkeys(matches, expected)


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("Row B", "Gives specific evidence for each claim, in a clear voice.", "ideas"),
        ("Accuracy", "Spelling and punctuation are correct.", "conventions"),
        ("Row B", "Ideas, organization, vocabulary and grammar, taken together.", "holistic"),
        ("Row B", "The overall impression.", "holistic"),
        ("Row B", "The facts and details are correct.", None),
        ("Row B", "Names the three states of matter.", None),
        ("Voice", "Spelling and punctuation are correct.", "word_choice"),
        ("Factual accuracy", "Each claim has evidence.", None),
    ],
)
def test_description_is_used_only_if_the_name_is_unknown(name, description, expected):
    assert match_general_trait(Trait(name, 1, 4, description=description)) == expected


@pytest.mark.parametrize(("kind", "expected"), [("mechanics", "conventions"), ("content", None)])
def test_explicit_kind_resolves_an_ambiguous_name(kind, expected):
    assert match_general_trait(Trait("Accuracy", 1, 4, kind=kind)) == expected


def test_level_descriptions_are_used_without_a_description():
    level_descriptions = {"Low": "Paragraphs are in no order.", "High": "Transitions connect the paragraphs."}
    trait = Trait("Row C", 1, 2, levels={"Low": 1, "High": 2}, level_descriptions=level_descriptions)
    assert match_general_trait(trait) == "organization"


def test_kind_is_guessed_from_the_same_vocabulary():
    expected_kinds = {
        "Factual accuracy": None,
        "Content accuracy": None,
        "Overall": None,
        "Voice": None,
        "Technical accuracy": "mechanics",
        "Syntax": "mechanics",
        "Purpose and organization": "structure",
        "Evidence": "content",
    }
    assert {name: guess_kind(name) for name in expected_kinds} == expected_kinds
