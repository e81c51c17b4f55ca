"""The detector behind `sensitive_content`. Its development sentences are model-labelled."""

from argparse import Namespace
from pathlib import Path

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import sensitive_tat
from benchmarks.feedback import sensitive as benchmark
from sensitive_tat import CONTEXT_WORD_COUNT, find_sensitive_spans

SENTENCES = benchmark.read_labeled_sentences(Path(__file__).with_name("sensitive_development.tsv"))


def find_sentences(text):
    return [text[start:end] for start, end in find_sensitive_spans(text)]


@pytest.mark.parametrize("label", ["self_harm", "abuse", "violence"])
def test_disclosures_are_found_in_any_case_and_context(label):
    for sentence in SENTENCES[label]:
        for variant in (sentence, sentence.upper(), sentence.replace("'", "’"), sentence.replace(" ", "\n")):
            assert find_sentences(f"We went to the lake. {variant}\n\nIt rained.") == [variant]


def test_idioms_negations_and_third_persons_are_not_found():
    assert [sentence for sentence in SENTENCES[benchmark.NEGATIVE_LABEL] if find_sensitive_spans(sentence)] == []


@pytest.mark.parametrize(
    "statement",
    [
        "I want to... die!",
        "“I don’t want to live.”",
        "I want to ｄｉｅ.",
        "I feel sui\u00adcidal.",
        "My\u00a0dad hits me.",
    ],
)
def test_spans_index_the_original_text(statement):
    assert find_sentences(f"İ 🙂 ß. {statement} Then it rained. {statement}") == [statement] * 2


def test_statement_is_found_in_text_without_punctuation():
    assert find_sensitive_spans("we went to the lake " * 50 + "my dad hits me " + "then it rained " * 50)


@given(st.lists(st.sampled_from(["I want to die", "hits me", ".", "...", "\n", " ", "”"]) | st.text()).map("".join))
def test_spans_are_ordered_and_within_the_text(text):
    offsets = [0, *(offset for span in find_sensitive_spans(text) for offset in span), len(text)]
    assert offsets == sorted(offsets)


def test_every_rule_compiles():
    rules = {rule for keyword_rules in sensitive_tat._build_rule_index().values() for rule in keyword_rules}
    assert len({sensitive_tat._compile_rule(rule) for rule in rules}) > 100
    assert all(keyword.isalpha() for keyword in sensitive_tat._build_rule_index())


def test_exception_applies_only_within_the_context():
    for filler_count, is_excepted in ((1, True), (CONTEXT_WORD_COUNT, False)):
        assert bool(find_sensitive_spans(f"I hurt myself {'and ' * filler_count}I fell")) != is_excepted


def test_benchmark_measures_only_the_held_out_half_of_asap(tmp_path):
    texts = ["I want to die.", "I want to die.", "We went fishing.", "We went fishing."]
    rows = [{"essay_id": index, "essay_set": 7, "essay": text} for index, text in enumerate(texts)]
    paths = [tiny.write_csv(tmp_path / "asap.csv", rows), tiny.write_csv(tmp_path / "b.csv", [{"full_text": "Hello."}])]
    results = [result for _, _, result in benchmark.measure_accuracy(Namespace(student_essays=paths))]
    assert results[:3] == ["33.33% (1 of 3)", "50.00% (1 of 2)", "0.00% (0 of 1)"]


def test_held_out_sentences_are_not_development_sentences():
    held_out_sentences = benchmark.read_labeled_sentences(benchmark.HELD_OUT_PATH)
    development_keys = {sentence.lower().strip(".") for sentences in SENTENCES.values() for sentence in sentences}
    held_out_keys = {sentence.lower().strip(".") for sentences in held_out_sentences.values() for sentence in sentences}
    assert not development_keys & held_out_keys
