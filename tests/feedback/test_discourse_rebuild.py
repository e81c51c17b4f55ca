"""Reading PERSUADE and fitting the discourse labeler, on an invented corpus."""

import csv
import gzip
import json
from random import Random

import numpy as np
import pytest

from benchmarks.feedback.discourse import compute_sentence_f1
from data_tat.errors import InputError
from essay_tat.builtin.discourse_corpora import CSV_COLUMNS, SPLITS, AnnotatedEssay, read_persuade
from essay_tat.builtin.discourse_genre import PromptTexts, fit_genre_classifier
from essay_tat.builtin.discourse_training import fit_discourse_model
from essay_tat.builtin.stories import read_stories
from essay_tat.feedback_generation.structure.labeler import DiscourseLabeler
from essay_tat.feedback_generation.structure.network import ELEMENT_TYPES, NO_ELEMENT

TOPICS = ["otters", "trumpets", "volcanoes", "kites", "pancakes"]
SENTENCES = [  # one for each of ELEMENT_TYPES
    "Have you ever wondered about {}?",
    "I believe that we should study {}.",
    "The first reason is that {} are fun.",
    "Some people say that {} cost too much.",
    "However, they are wrong about {}.",
    "For example, my class loved {} last year.",
    "In conclusion, we all need more {}.",
]


def build_essay(topic, seed):
    text, elements = "", []
    for class_index in Random(seed).sample(range(len(SENTENCES)), len(SENTENCES)):
        sentence = SENTENCES[class_index].format(topic)
        elements.append((len(text), len(text) + len(sentence), class_index))
        text += f"{sentence} "
    return AnnotatedEssay(text, elements)


def test_official_csv_is_aligned_by_text(tmp_path):
    path = tmp_path / "persuade.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(CSV_COLUMNS)
        for index in range(60):
            text = f"Title {index}\n\nCats are best.  They\xa0purr. Cats are best."
            writer.writerow([index, text, 44, "Cats are best. ", "Concluding Statement"])
            writer.writerow([index, text, 0, f"Title {index}", "Unannotated"])
            writer.writerow([index, text, 12, "Cats are best. ", "Position"])
            writer.writerow([index, text, 30, "They purr." if index else "They bark.", "Claim"])
    essays = [essay for split in read_persuade(path).values() for essay in split]
    assert len(essays) == 59
    for essay in essays:
        elements = [(essay.text[start:end], ELEMENT_TYPES[index]) for start, end, index in essay.elements]
        assert elements == [
            ("Cats are best.", "position"),
            ("They\xa0purr.", "claim"),
            ("Cats are best.", "conclusion"),
        ]
        assert essay.elements[-1][1] == len(essay.text)


def test_compressed_jsonl_keeps_its_splits(tmp_path):
    path = tmp_path / "persuade.jsonl.gz"
    records = [{"split": split, "text": f"Vote now. {split}", "spans": [[0, 9, "Position"]]} for split in SPLITS]
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, records)).encode()))
    [essay] = read_persuade(path)["dev"]
    assert essay.text == "Vote now. dev"
    assert essay.compute_class_shares([(0, 9), (10, 13)]).argmax(1).tolist() == [1, NO_ELEMENT]


@pytest.mark.parametrize(
    ("read_file", "name", "content", "message"),
    [
        (read_persuade, "a.csv", "id,essay\n1,Hello\n", "'essay_id_comp' is a missing column"),
        (read_persuade, "a.jsonl", '{"split": "train", "text": "Hi", "spans": []}', "these splits: dev, test"),
        (read_persuade, "a.jsonl", "{", "is not a CSV or JSONL file of PERSUADE"),
        (read_stories, "a.csv", "id,story\n1,Hello\n", "text"),
    ],
)
def test_other_layouts_are_refused(tmp_path, read_file, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_file(tmp_path / name)


def test_fitted_model_labels_a_new_topic_and_stores_no_topic_word(tmp_path):
    topics = np.arange(120) % len(TOPICS)
    essays = [build_essay(TOPICS[topic], seed) for seed, topic in enumerate(topics)]
    model = fit_discourse_model(essays[:110], essays[110:], topics[:110], network_count=1)
    stories = [f"We saw {topic} last year. My class loved that. They cost too much. " * 4 for topic in TOPICS]
    texts = [essay.text for essay in essays]
    groups = {"a": (True, texts[:10]), "b": (True, texts[10:20]), "c": (False, stories * 2), "d": (False, stories * 2)}
    rows = fit_genre_classifier(model, [PromptTexts(name, *group) for name, group in groups.items()])
    assert [row[2] for row in rows[1:]] == ["100.0%", "100.0%", "0.0%", "0.0%"]

    model.save(tmp_path / "model", "Invented essays.")
    vocabulary = (tmp_path / "model" / "vocabulary.json").read_text()
    assert "conclusion" in vocabulary
    assert not any(topic in vocabulary for topic in TOPICS)
    labeler, essay = DiscourseLabeler.load(tmp_path / "model"), build_essay("lanterns", 1000)
    assert compute_sentence_f1([essay], [labeler.analyze_text(essay.text)]).tolist() == [1] * len(ELEMENT_TYPES)
    assert labeler.analyze_text(stories[0]).elements == []
