"""The synthetic errors, the tagger's training and files, and the benchmark's arithmetic."""

from random import Random

import pytest
import torch

from benchmarks.feedback.error_corpora import read_jfleg
from benchmarks.feedback.errors import score_detection, score_suggestions
from essay_tat.builtin import tagger_model
from essay_tat.builtin.tagger_corpora import TERMS, iter_clean_passages
from essay_tat.builtin.tagger_model import TaggerExample, compute_loss, fit_tagger
from essay_tat.checkpoints.manifest import CONFIG_FILE, TAGGER_DIRECTORY, TAGGER_FILES
from essay_tat.feedback_generation.errors.edits import KEEP, list_edits
from essay_tat.feedback_generation.errors.tagger import ErrorTagger
from essay_tat.feedback_generation.errors.words import join_words, split_words
from essay_tat.training.error_synthesis import synthesize_errors

TEXT = "When the bell rang, their teacher gave the students a test. She was proud of them. It takes time to learn."


def test_each_label_restores_an_original_word():
    words, error_types = split_words(TEXT), set()
    original_texts = {word.text.lower() for word in words}
    for seed in range(100):
        for word, edit in synthesize_errors(words, Random(seed)):
            if edit not in (None, KEEP):
                error_types.add(edit.error_type)
                assert list_edits(word.text)[edit] in {*original_texts, ""}
    assert error_types >= {"article", "punctuation", "run_on", "agreement", "verb_form", "noun_form", "preposition"}


def test_zero_density_changes_nothing():
    assert join_words([word for word, _ in synthesize_errors(split_words(TEXT), Random(0), density=0)]) == TEXT


def test_clean_passages_omit_misspelled_sentences():
    passages = iter_clean_passages([f"{TEXT} My freind came. " + f"{TEXT} " * 9])
    assert " ".join(map(join_words, passages)) == " ".join([TEXT] * 10)


def test_training_lowers_the_loss_and_resumes_from_the_cache(error_detector, tmp_path, monkeypatch):
    passages = [synthesize_errors(split_words(TEXT), Random(seed)) for seed in range(12)]
    examples = [TaggerExample.from_passage(passage, error_detector.encoder, tmp_path) for passage in passages]
    assert torch.equal(TaggerExample.from_passage(passages[0], None, tmp_path).states, examples[0].states)

    monkeypatch.setattr(tagger_model, "EPOCH_COUNT", 30)
    tagger = fit_tagger(examples)
    loss = compute_loss(tagger, examples).item()
    assert loss < compute_loss(ErrorTagger(32, tagger_model.WIDTH), examples).item() / 4
    tagger.save(tmp_path / "tagger", TERMS)
    assert compute_loss(ErrorTagger.load(tmp_path / "tagger"), examples).item() == pytest.approx(loss, abs=0.01)


def test_built_in_tagger_is_small_credited_and_current():
    assert sum((TAGGER_DIRECTORY / name).stat().st_size for name in TAGGER_FILES) < 4e6
    assert TERMS in (TAGGER_DIRECTORY / CONFIG_FILE).read_text()
    assert ErrorTagger.load(TAGGER_DIRECTORY).state_projection.in_features == 768


def test_benchmark_counts_tokens_and_matching_suggestions(tmp_path):
    annotations = [("1 2", "goes", 0), ("2 2", "to", 0), ("1 2", "went", 1), ("2 2", "to", 1), ("0 1", "She", 1)]
    lines = [f"A {span}|||R|||{text}|||REQUIRED|||-NONE-|||{annotator}" for span, text, annotator in annotations]
    (tmp_path / "dev.m2").write_text("\n".join(["S He go school , did n't he ?", *lines]))
    documents = read_jfleg(tmp_path / "dev.m2")
    assert documents[0].text == "He go school, didn't he?"
    errors = [
        {"start": 0, "end": 2, "suggestions": ["It"]},  # only one annotator changed this token
        {"start": 5, "end": 12, "suggestions": [" to school"]},
        {"start": 21, "end": 23, "suggestions": []},
    ]
    assert score_detection(documents, [errors]) == pytest.approx((5 / 14, 1 / 3, 1 / 2))
    assert score_suggestions(documents, [errors]) == pytest.approx((2 / 3, 1 / 2))
