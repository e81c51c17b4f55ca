"""Select nearly error-free passages from the corpora that the error tagger is trained on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from data_tat.labels import compute_fingerprint
from essay_tat.builtin.general_corpora import read_asap2, read_ellipse
from essay_tat.data_loading import load_marks
from essay_tat.feedback_generation.errors.dictionary import is_known_word
from essay_tat.feedback_generation.errors.words import Word, is_sentence_end, split_words

ASAP_PROMPTS = (1, 2, 8)  # the others are short, source-based or by younger students
ASAP_QUANTILE = 0.9
MIN_ASAP2_SCORE = 5
MIN_ELLIPSE_GRAMMAR = 4.5
MAX_UNKNOWN_WORD_FRACTION = 0.008
PASSAGE_WORDS = 150
TERMS = (
    "Trained on synthetic errors in stories from African Storybook and Pratham Books (github.com/global-asp, CC BY), "
    "and in essays from ASAP 2.0 (Crossley et al., github.com/scrosseye/ASAP_2.0, CC BY 4.0), ELLIPSE (Crossley et al. "
    "2023, github.com/scrosseye/ELLIPSE-Corpus, CC BY 4.0) and ASAP-AES (The Hewlett Foundation, "
    "kaggle.com/c/asap-aes, whose essays may not be redistributed). These files contain none of that text."
)


def read_top_essays(asap_path: Path, asap2_path: Path, ellipse_path: Path) -> dict[str, list[str]]:
    """Return the essays with the highest labels, by corpus. The paths are those of `read_assignments`."""
    asap_texts = []
    for prompt in ASAP_PROMPTS:
        essays = load_marks(asap_path, prompt=prompt)
        ranking = essays.labels[:, 0].argsort(kind="stable")
        asap_texts += [essays.texts[index] for index in ranking[int(ASAP_QUANTILE * len(ranking)) :]]
    asap2, ellipse = read_asap2(asap2_path), read_ellipse(ellipse_path)
    grammar_labels = ellipse.labels[:, ellipse.rubric.names.index("Grammar")]
    return {
        "asap": asap_texts,
        "asap2": [
            text for text, label in zip(asap2.texts, asap2.labels[:, 0], strict=True) if label >= MIN_ASAP2_SCORE
        ],
        "ellipse": [
            text for text, label in zip(ellipse.texts, grammar_labels, strict=True) if label >= MIN_ELLIPSE_GRAMMAR
        ],
    }


def iter_clean_passages(texts: Sequence[str]) -> Iterator[list[Word]]:
    """Yield passages of about `PASSAGE_WORDS` words in a fixed random order, without visibly flawed sentences.

    A text with many unknown words is skipped, as its writer probably made other errors too.
    """
    for text in sorted(texts, key=compute_fingerprint):
        words = split_words(text)
        if sum(map(_is_visible_error, words)) > MAX_UNKNOWN_WORD_FRACTION * len(words):
            continue
        passage: list[Word] = []
        for sentence in _split_sentences(words):
            if not sentence[0].text.islower() and not any(map(_is_visible_error, sentence)):
                passage += sentence
            if len(passage) >= PASSAGE_WORDS:
                yield passage
                passage = []
        if len(passage) >= PASSAGE_WORDS // 3:
            yield passage


def _is_visible_error(word: Word) -> bool:
    return word.text == "i" or (word.is_alphabetic and word.text.islower() and not is_known_word(word.text))


def _split_sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    start_index = 0
    for index, word in enumerate(words):
        if index and (word.separator == "\n" or (word.separator and is_sentence_end(words, index - 1))):
            yield words[start_index:index]
            start_index = index
    if words:
        yield words[start_index:]
