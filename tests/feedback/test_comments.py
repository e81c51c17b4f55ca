"""The comment rules and their selection, on essays whose errors and elements are given."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from configuration_tat import Rubric, Trait
from essay_tat.feedback_generation.comments.analysis import EssayAnalysis
from essay_tat.feedback_generation.comments.error_patterns import ERROR_RULES
from essay_tat.feedback_generation.comments.next_steps import ANY_TEXT_RULES, PROSE_RULES
from essay_tat.feedback_generation.comments.selection import write_comments
from essay_tat.feedback_generation.comments.strengths import STRENGTH_RULES
from essay_tat.feedback_generation.structure.labeler import EssayStructure
from essay_tat.resources import TEXTS_DIRECTORY

STORY = (TEXTS_DIRECTORY.parent / "samples" / "the-stray.txt").read_text("utf-8")
POSITION = "I believe that our school should start an hour later."
ARGUMENT = (
    f"{POSITION} Tired students learn very little in their first lesson. Buses would also meet less traffic on the "
    "way. Teachers could prepare their rooms without a rush."
)
TRAIT_NAMES = "ideas", "organization", "word_choice", "sentence_fluency", "conventions"


def find_span(text, passage):
    return (start := text.index(passage)), start + len(passage)


def build_analysis(text, errors=(), elements=(), missing_elements=(), suspect_words=(), confidence=1, **options):
    """`errors` has (word, type, suggestion) for every occurrence of a word, and `elements` has (sentence, type)."""
    error_records = [
        {"start": match.start(), "end": match.end(), "type": error_type, "message": "", "suggestions": [suggestion]}
        for word, error_type, suggestion in errors
        for match in re.finditer(rf"\b{word}\b", text)
    ]
    element_records = [
        dict(zip(("start", "end", "type"), (*find_span(text, sentence), element_type), strict=True))
        for sentence, element_type in elements
    ]
    structure = EssayStructure(element_records, [confidence] * len(elements), list(missing_elements))
    suspect_spans = [find_span(text, word) for word in suspect_words]
    return EssayAnalysis(
        text, sorted(error_records, key=lambda error: error["start"]), suspect_spans, structure, **options
    )


def get_comments(analysis, kind=None, traits=None, **trait_scores):
    traits = traits or [Trait(name, 1, 6) for name in TRAIT_NAMES]
    scores = {trait.name: dict.fromkeys(("score", "raw"), trait_scores.get(trait.name, 3)) for trait in traits}
    config = SimpleNamespace(rubric=Rubric(tuple(traits)), verdict=None)
    comments = list(write_comments(analysis, scores, config).values())
    return [comment for comment in comments if kind in (None, comment["kind"])]


def run_rules(analysis, rules=(*ERROR_RULES, *ANY_TEXT_RULES, *PROSE_RULES)):
    """Return each candidate's quotation, by its text."""
    return {candidate.text: analysis.text[slice(*candidate.span)] for rule in rules for candidate in rule(analysis)}


def find_quotation(quotations, phrase):
    return next((quotation for text, quotation in quotations.items() if phrase in text), None)


@pytest.mark.parametrize(
    ("text", "errors", "expected_phrase", "expected_quotation"),
    [
        ("We ran. then we sat. it rained.", [], "2 of your sentences start with a small", "then we sat."),
        ("We ran and i fell. So i'm sore.", [], "a small “i” twice", "We ran and i fell."),
        (
            "We won. He didnt go. She didnt care. I didnt mind.",
            [("didnt", "apostrophe", "didn't")],
            "You wrote “didnt” 3 times. It needs an apostrophe: “didn't”.",
            "He didnt go.",
        ),
        (
            "It was wierd. My freind came. A freind left.",
            [("wierd", "spelling", "weird"), ("freind", "spelling", "friend")],
            "spelling of “freind” and “wierd”. You wrote “freind” twice",
            "My freind came.",
        ),
        ("We won. Their is hope.", [("Their", "confused_word", "There")], "may mean “There”", "Their is hope."),
        ("He walk in. She walk. It walk.", [("walk", "agreement", "walks")], "In 3 places, check", "He walk in."),
        ("Hi. We ran ,sat and ate,then left .", [], "There are 3 to fix", "We ran ,sat and ate,then left ."),
        ("If so we go. If not we sit. Yes we do.", [(" we", "punctuation", ", we")], "before “we”", "If so we go."),
        ("I went out and I saw a fox, so I ran.", [], "adding a line of dialogue", ""),
        ("I ran. I sat. We ate. I left. I slept.", [], "4 of your sentences start with “I”", "I ran."),
        ("I ran. He sat. We ate. You left. It slept.", [], "5 short sentences in a row", "I ran."),
        ("It was very big, very old, very dark and very cold.", [], "“very” 4 times", None),
        (f"We ran{' and ran' * 24}.", [], "This sentence has 50 words", None),
        ("Hi. We went down to the river and saw", [], "no punctuation at the end", "We went down to the river and saw"),
        (" ".join(STORY.split()), [], "all in one paragraph", ""),
    ],
)
def test_next_step_states_a_counted_pattern(text, errors, expected_phrase, expected_quotation):
    quotation = find_quotation(run_rules(build_analysis(text, errors)), expected_phrase)
    assert quotation == (text if expected_quotation is None else expected_quotation)


@pytest.mark.parametrize(
    "text",
    [
        STORY,
        "My Trip\n\nWe took pens, maps, etc. and left at 9 a.m. with Mr. Lee.\n\nYours sincerely,\nAda",
        '"Is it far?" she asked. We waited... and waited. The rule (i) is short.',
        "Was it the door? Bang! Bang! Bang! It opens.",
        "Some thing fell on every thing here, so is any thing left of some thing that old?",
        "iPhones are sold here. eBay sells them too.",
    ],
)
def test_correct_text_gets_no_next_step(text):
    assert run_rules(build_analysis(text)) == {}


@pytest.mark.parametrize(
    ("text", "error", "is_expected"),
    [
        ("We wont go.", ("wont", "apostrophe", "won't"), True),
        ("We wont to go.", ("wont", "apostrophe", "won't"), False),
        ("Put it in youre bag.", ("youre", "apostrophe", "you're"), False),
        ("It aint far.", ("aint", "apostrophe", "ain't"), False),
        ("The robots idea is odd.", ("robots", "apostrophe", "robot's"), False),
    ],
)
def test_apostrophe_comment_names_only_unambiguous_contractions(text, error, is_expected):
    assert (find_quotation(run_rules(build_analysis(text, [error])), "apostrophe") is not None) == is_expected


def test_lowercase_sentence_count_is_a_lower_bound_if_a_boundary_has_no_space():
    quotations = run_rules(build_analysis("We ran. then we sat.it rained. so we left."))
    assert find_quotation(quotations, "At least 2 of your sentences start") is not None


def test_spelling_comment_omits_the_plural_of_a_listed_word():
    errors = [("freind", "spelling", "friend"), ("freinds", "spelling", "friends")]
    quotations = run_rules(build_analysis("Two freinds left. One freind came.", errors))
    assert quotations == {"Check the spelling of “freind”.": "One freind came."}


@pytest.mark.parametrize("last_sentence", ["When it rains they hide.", "The goats they hide."])
def test_comma_comment_quotes_only_a_conventional_comma(last_sentence):
    text = f"The cows they graze. My hens they peck. {last_sentence}"
    quotation = find_quotation(run_rules(build_analysis(text, [(" they", "punctuation", ", they")])), "A comma")
    assert quotation == (last_sentence if last_sentence.startswith("When") else None)


@pytest.mark.parametrize(
    ("sentence_gap", "paragraph_gap", "is_expected"),
    [(" ", " ", True), ("  ", "  ", True), (" ", "  ", False), (" ", "\t", False), ("  ", "     ", False)],
)
def test_paragraph_advice_is_withheld_if_line_breaks_became_spaces(sentence_gap, paragraph_gap, is_expected):
    text = paragraph_gap.join([sentence_gap.join([POSITION] * 7)] * 3)
    assert (find_quotation(run_rules(build_analysis(text)), "one paragraph") is not None) == is_expected


@pytest.mark.parametrize(
    ("openings", "errors", "is_expected"),
    [
        ("Then Later Soon Today Now Next Often Still Once", [], True),
        ("Then Later Soon Today Now Next Often Then Now Soon", [], False),
        ("Then Later Soon Today now next often still once", [], False),
        ("Then Later Soon Today Now Once Thn Thenn Thne", [(r"Thn|Thenn|Thne", "spelling", "Then")], False),
    ],
)
def test_praise_for_openings_counts_only_correct_words(openings, errors, is_expected):
    analysis = build_analysis(" ".join(f"{word} we walked home." for word in openings.split()), errors)
    assert (find_quotation(run_rules(analysis, STRENGTH_RULES), "different ways") is not None) == is_expected


@pytest.mark.parametrize(
    ("last_sentence", "errors", "is_expected"),
    [
        ("In addition, it is cheep.", [("cheep", "spelling", "cheap")], True),
        ("In addition, to the cost.", [], False),
        ("Because it is cheap.", [], False),
        ("Next, although it is cheap.", [], False),
        ("We stop because of rain.", [], False),
    ],
)
def test_praise_for_linking_phrases_ignores_fragments(last_sentence, errors, is_expected):
    analysis = build_analysis(f"However, we walk. For example, I walk to school. {last_sentence}", errors)
    assert (find_quotation(run_rules(analysis, STRENGTH_RULES), "linking words") is not None) == is_expected


@pytest.mark.parametrize(
    ("text", "is_expected"),
    [("We walk to school because the bus is slow.", True), ("The reason we walk is because the bus is slow.", False)],
)
def test_praise_for_a_reason_excludes_a_redundant_because(text, is_expected):
    assert (find_quotation(run_rules(build_analysis(text), STRENGTH_RULES), "a reason") is not None) == is_expected


@pytest.mark.parametrize(("event", "is_quoted"), [("funeral", False), ("party", True)])
def test_next_step_does_not_quote_a_personal_sentence(event, is_quoted):
    analysis = build_analysis(f"At the {event} i held my aunt's hand.")
    (comment,) = get_comments(analysis)
    assert (comment["end"] > 0) == is_quoted


@pytest.mark.parametrize(("ending", "is_expected"), [(".", True), (" and", False)])
def test_praise_for_paragraphs_ignores_breaks_inside_a_sentence(ending, is_expected):
    text = "\n\n".join([ARGUMENT.removesuffix(".") + ending] * 3)
    assert (find_quotation(run_rules(build_analysis(text), STRENGTH_RULES), "paragraphs") is not None) == is_expected


def test_single_error_of_a_tagger_type_is_not_a_pattern():
    assert run_rules(build_analysis("He walk home.", [("walk", "agreement", "walks")])) == {}


@pytest.mark.parametrize(
    ("expected_length", "expected_phrase"),
    [(None, None), (30, None), (200, "You wrote 30 of the 200 words"), (15, "You wrote 30 words, and were asked")],
)
def test_length_is_judged_only_against_a_length_that_the_user_set(expected_length, expected_phrase):
    analysis = build_analysis("word " * 30, expected_length=expected_length)
    texts = [text for text in run_rules(analysis, ANY_TEXT_RULES) if "asked" in text]
    assert [text.startswith(expected_phrase) for text in texts] == [True] * bool(expected_phrase)


@pytest.mark.parametrize(
    ("suffix", "is_expected"),
    [("", True), (" Some people say that it costs more.", False), (" The idea that it costs more is false.", False)],
)
def test_missing_element_is_withheld_if_the_text_has_its_cue(suffix, is_expected):
    analysis = build_analysis(ARGUMENT + suffix, elements=[(POSITION, "position")], missing_elements=["counterclaim"])
    assert (find_quotation(run_rules(analysis), "Add a counterclaim") is not None) == is_expected


def test_story_is_praised_for_what_it_has():
    quotations = run_rules(build_analysis(STORY), STRENGTH_RULES)
    assert find_quotation(quotations, "dialogue") == '"You can\'t rush a frightened animal," my mother warned.'
    assert "as thin as a shadow" in find_quotation(quotations, "comparison")
    assert find_quotation(quotations, "paragraphs") == ""
    (vocabulary_comment,) = [text for text in quotations if "everyday vocabulary" in text]
    assert all(word in STORY for word in re.findall("“(.*?)”", vocabulary_comment))


def test_plain_text_gets_no_praise():
    text = "I went to the shop. I got some milk. I went back home. I had my tea. I did my work. I went up to my bed."
    assert run_rules(build_analysis(text), STRENGTH_RULES) == {}


def test_quotation_from_a_source_is_not_dialogue_or_vocabulary():
    text = 'The author was sad. She said, "The desolate, frigid tundra was inhospitable to us." That was why she went.'
    (comment,) = run_rules(build_analysis(text), STRENGTH_RULES)
    assert comment.startswith("You use a quotation")


@pytest.mark.parametrize(
    ("sentence", "options", "is_expected"),
    [
        (POSITION, {}, True),
        (POSITION, {"errors": [("start", "agreement", "starts")]}, False),
        (POSITION, {"confidence": 0.5}, False),
        (POSITION, {"suspect_words": ["hour"]}, False),
        (POSITION, {"flags": ["sensitive_content"]}, False),
        ("I believe that our school should start at the.", {}, False),
        ("I believe that our our school should start later.", {}, False),
        ("I believe that our school should start later...", {}, False),
        ("Because I believe that our school should start later.", {}, False),
        ("I believe that we should start later, it is a good plan.", {}, False),
        ("However I believe that our school should start later.", {}, False),
        ("I believe that we don't need no early start.", {}, False),
        ("I believe that it(the school) should start later.", {}, False),
        ("I believe that my anxiety should mean a later start.", {}, False),
        ("Our school starts at eight in the morning.", {}, False),
    ],
)
def test_praise_quotes_only_a_complete_sentence_without_errors(sentence, options, is_expected):
    analysis = build_analysis(ARGUMENT.replace(POSITION, sentence), elements=[(sentence, "position")], **options)
    assert find_quotation(run_rules(analysis, STRENGTH_RULES), "position") == (sentence if is_expected else None)


@pytest.mark.parametrize(
    ("text", "flags"),
    [*((STORY, [flag]) for flag in ("not_prose", "not_english", "repetitive", "unrelated_text")), (STORY * 3, [])],
)
def test_invalid_prose_gets_no_strength(text, flags):
    assert len(get_comments(build_analysis(STORY), "strength")) == 2
    assert get_comments(build_analysis(text, flags=flags), "strength") == []


def test_comments_on_a_sensitive_essay_quote_nothing():
    text = f"{STORY} my freind left. then he came back."
    analysis = build_analysis(text, [("freind", "spelling", "friend")], flags=["sensitive_content"])
    assert "freind" in str(get_comments(replace(analysis, flags=[])))
    comments = get_comments(analysis)
    assert {comment["end"] for comment in comments} == {0}
    assert not re.search("freind|crouched| here", str(comments))


def test_next_steps_are_varied_and_favor_the_weakest_trait():
    text = "It was very big and very old. It was very dark. It was very wierd in there. It was a plase of rest."
    analysis = build_analysis(text, [("wierd", "spelling", "weird"), ("plase", "spelling", "place")])
    for weakest_name, expected in [("conventions", ["conventions", "word_choice"]), ("word_choice", None)]:
        trait_names = [comment["trait"] for comment in get_comments(analysis, "next_step", **{weakest_name: 1})]
        assert trait_names == ["sentence_fluency", *(expected or ["word_choice", "conventions"])]


def test_comments_use_the_rubric_traits_and_its_next_level():
    levels = {"Starting": 1, "Secure": 3, "Expert": 4}
    descriptions = {"Secure": "Details support\nthe main idea.", "Expert": "Every detail counts."}
    traits = [
        Trait("Punctuation", 1, 4),
        Trait("Spelling", 1, 4),
        Trait("Content", 1, 4, levels=levels, level_descriptions=descriptions),
    ]
    analysis = build_analysis(
        "My freind didnt come.", [("freind", "spelling", "friend"), ("didnt", "apostrophe", "didn't")]
    )
    comments = {comment["trait"]: comment["text"] for comment in get_comments(analysis, traits=traits, Content=1)}
    assert comments["Content"] == "To reach “Secure” in Content, aim for this: “Details support the main idea.”"
    assert "freind" in comments["Spelling"]
    assert "didnt" in comments["Punctuation"]
    assert "Content" not in [comment["trait"] for comment in get_comments(analysis, traits=traits, Content=4)]


@given(st.lists(st.sampled_from([*STORY.split()[:40], "\n", "\n\n", '"', "i", "é", "…", "7", "(", "."]), max_size=80))
def test_any_text_gets_a_bounded_number_of_valid_comments(words):
    text = " ".join([*words, "a"])
    comments = get_comments(build_analysis(text, expected_length=50))
    assert re.fullmatch("(strength){0,2}(next_step){0,3}", "".join(comment["kind"] for comment in comments))
    assert all(0 <= comment["start"] <= comment["end"] <= len(text) for comment in comments)
