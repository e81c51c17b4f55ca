"""Name normalization: the names in an essay do not affect its score."""

import pytest
import tiny

from essays_tat import TokenizedEssay, normalize_text

NAMES = ["@PERSON1", "@CAPS12", "Emily", "DeShawn", "José García", "Nguyễn", "Ji-ho", "O'Brien", "Ja'mal", "Mrs. Young"]


def test_record_is_identical_for_every_name(scorer):
    essay_template = "{0} ran. " + tiny.generate_essay() + " Then I saw {0}'s dog, and {0} waved."
    first_record, *other_records = scorer(
        [essay_template.format(name) for name in [*NAMES, "Grace", "Ahmed al-Hassan", "Generic_Name", "D'andre"]]
    )
    assert all(record == first_record for record in other_records)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Will you go with Will? Hope so, said Hope.", "Will you go with Jordan? Hope so, said Jordan."),
        ("However, I Went To The Store. Didn't you? STOP IT. Dont! I'll go.", None),
        ("Trudging home, he waved. I said awww...that was sweet. Impatiently I sat.", None),
        ("we met @PERSON1 @PERSON2 at @NUM1.", "we met Jordan at 10."),
        ("see https://a.example/b?c=1&d=2, or me@a.example 😀😀👍🏽 now", "see Jordan, or Jordan now"),
    ],
)
def test_normalization_changes_only_names_links_and_emoji(scorer, text, expected):
    assert normalize_text(scorer.tokenizer, text) == (expected or text)


@pytest.mark.parametrize("template", ["{} we left.", "We left {} then.", 'He said, "{}."'])
def test_capitalized_misspelling_is_not_a_name(scorer, template):
    single_edits = ["Becuase", "Finaly", "Importnat", "Schoool", "Frxend", "Stuedents", "Ebcause", "Favuorite"]
    for word in [*single_edits, "Thier", "Wich", "Teh", "Alot", "Becuz", "Tommorow", "Thay're"]:
        assert normalize_text(scorer.tokenizer, template.format(word)) == template.format(word)


@pytest.mark.parametrize("template", ["{} left.", "We met {} then."])
def test_name_near_an_ordinary_word_is_replaced(scorer, template):
    for name in ["Brian", "Mason", "Amir", "Mei", "Chen", "Thanh", "Minho", "Sade", "Tariq", "Paris", "Storey"]:
        assert normalize_text(scorer.tokenizer, template.format(name)) == template.format("Jordan")


@pytest.mark.parametrize("name", ["Mr. Frxend", "Emily Frxend", "Frxend Okafor", "Frxend-li", "Ana de la Frxend"])
def test_context_marks_unlisted_name(scorer, name):
    assert normalize_text(scorer.tokenizer, f"We met {name} at Frxend's.") == "We met Jordan at Jordan's."


@pytest.mark.parametrize("change_case", [str.upper, str.title])
def test_ordinary_words_survive_capitalization(scorer, change_case):
    text = change_case("We will go to the best little house. It didn't have iridescent gossamer dragonflies that day")
    assert normalize_text(scorer.tokenizer, text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Then Ana De Souza Will Go To The Lake With Mrs. Young.", "Then Jordan Will Go To The Lake With Jordan."),
        ("I met Hope, Will, Faith, May and Sam.", "I met Jordan, Jordan, Jordan, Jordan and Jordan."),
    ],
)
def test_names_are_replaced_among_capitalized_words(scorer, text, expected):
    assert normalize_text(scorer.tokenizer, text) == expected


@pytest.mark.parametrize("change_case", [str.lower, str.upper, str.title])
def test_uk_and_us_spellings_have_the_same_token_ids(scorer, change_case):
    uk_text = """the colours realised centre centred travelled defence catalogue grey mum's programmes learnt practising
    paediatric judgement manoeuvre neighbourhood organisation enquiry fulfil jewellery analyse pyjamas"""
    us_text = """the colors realized center centered traveled defense catalog gray mom's programs learned practicing
    pediatric judgment maneuver neighborhood organization inquiry fulfill jewelry analyze pajamas"""
    uk_ids, us_ids = scorer.tokenizer([change_case(uk_text), change_case(us_text)])["input_ids"]
    assert uk_ids == us_ids


def test_spelling_rules_change_no_other_word(scorer):
    other_words = "four hour rise surprise advertise genre acre filled controlled fence vague mummy programmed analyses"
    misspellings = "colourr realisd sise prise centree travelld defenc flavuor"
    for text in (other_words, misspellings):
        assert normalize_text(scorer.tokenizer, text) == text


def test_offsets_index_original_text_after_respelling(scorer):
    text = "Enquiries Coloured The Grey Programme, Becuase Emily learnt to manoeuvre"
    _, word_indices = TokenizedEssay.from_text(scorer.tokenizer, text).align_words()
    token_ids = TokenizedEssay.from_text(scorer.tokenizer, text).ids
    words = [scorer.tokenizer.decode(token_ids[word_indices == index]).strip() for index in range(len(text.split()))]
    assert " ".join(words) == "Inquiries Colored The Gray Program, Becuase Jordan learned to maneuver"


def test_evidence_spans_index_original_text(scorer):
    text = "😀 María de la Cruz whispered to Ji-ho, really 😀"
    record = scorer(text, method="evidence")
    explanation = record["explanations"]["Ideas"]
    attributions = {text[span["start"] : span["end"]]: span["value"] for span in explanation["spans"]}
    assert list(attributions) == list(dict.fromkeys(text.split()))
    assert attributions["whispered"] != 0 == attributions["😀"]
    total = explanation["base"] + explanation["length"] + sum(attributions.values())
    assert total == pytest.approx(record["scores"]["Ideas"]["raw"], abs=1e-3)
