"""Edits to an essay's content and order. They share no code or text with the perturbations that training uses."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from random import Random

from lemminflect import getAllLemmas

from essay_tat.feedback_generation.errors.dictionary import UNIGRAM_TOTAL, get_word_count

MIN_PADDING_WORDS, MAX_PADDING_WORDS = 50, 100
MAX_PASSAGE_ATTEMPTS = 1000
PADDING_POSITIONS = ("start", "middle", "end")
ENDING_WORDS = 50
MIN_ENDING_WORDS = 15  # a shorter last paragraph is usually a signature
MIN_SHUFFLED_SENTENCES = 4
TOPIC_WORD_COUNT = 3
GENERIC_NOUNS = frozenset(
    {"other", "self", "thing", "time", "way", "lot", "reason", "example", "conclusion", "importance", "statement"}
)
# No verb agrees with a topic word, so each may be singular or plural.
CONCLUSION_TEMPLATES = (
    "In conclusion, there is a great deal to be learned from the {0} and the {1}. When everything is considered "
    "together, the importance of the {2} becomes difficult to deny. For these reasons, it is worth thinking carefully "
    "about the {0}, both now and in the years to come.",
    "Ultimately, what matters most here is the connection between the {0} and the {1}. Although it would be easy to "
    "overlook the {2}, doing so would leave the picture incomplete. Anyone who reflects on the {0} will therefore "
    "arrive at a deeper and more lasting understanding of the matter.",
    "To summarize, the details above demonstrate the significance of the {0}. They also reveal how much depends on the "
    "{1}, particularly in relation to the {2}. Taken as a whole, they offer a valuable lesson, and one that should be "
    "remembered whenever the subject of the {0} arises again.",
    "On reflection, I have come to appreciate the {0} far more than I once did. Considering the {1} has shown me that "
    "first impressions are seldom complete, and the same is true of the {2}. I am confident that this understanding of "
    "the {0} will remain with me for many years.",
)
KEYBOARD_LETTERS = "qwertyuiopasdfghjklzxcvbnm"
KEYBOARD_STEPS = (-10, -2, -1, 1, 2, 3, 9)  # offsets in `KEYBOARD_LETTERS` to nearby keys
SENTENCE_PATTERN = re.compile(r"\S.*?(?:[.!?][\"”]?(?=\s)|$)", re.MULTILINE)
DETERMINED_WORD_PATTERN = re.compile(r"\b(?i:the|an?|my|our|his|their|your) ([a-z]+)\b")
ANONYMIZED_WORD_PATTERN = re.compile(r"@[A-Z]|[A-Za-z]_[A-Z]")


@cache
def load_expository_paragraphs() -> list[str]:
    """Return paragraphs of `MIN_PADDING_WORDS` to `MAX_PADDING_WORDS` words, each on another subject."""
    return Path(__file__).with_name("expository_paragraphs.txt").read_text("utf-8").splitlines()


def sample_student_passage(texts_by_prompt: Mapping[str, Sequence[str]], excluded_prompt: str, rng: Random) -> str:
    """Return consecutive sentences of an essay, with `MIN_PADDING_WORDS` to `MAX_PADDING_WORDS` words.

    Args:
        texts_by_prompt: The essays to draw from. Each prompt is equally likely.
        excluded_prompt: The prompt of the essay that will be padded.
        rng: The source of randomness.

    Raises:
        ValueError: If no passage is found. One with an anonymization tag is skipped, as a tag identifies its corpus.
    """
    prompts = sorted(texts_by_prompt.keys() - {excluded_prompt})
    for _ in range(MAX_PASSAGE_ATTEMPTS):
        sentences = SENTENCE_PATTERN.findall(rng.choice(texts_by_prompt[rng.choice(prompts)]))
        target_word_count = rng.randint(MIN_PADDING_WORDS, MAX_PADDING_WORDS)
        words: list[str] = []
        for sentence in sentences[rng.randrange(len(sentences) // 2 + 1) :]:
            if len(words) < target_word_count:
                words += sentence.split()
        passage = " ".join(words)
        if MIN_PADDING_WORDS <= len(words) <= MAX_PADDING_WORDS and not ANONYMIZED_WORD_PATTERN.search(passage):
            return passage
    raise ValueError(f"No prompt other than {excluded_prompt!r} has a passage of {MIN_PADDING_WORDS} words.")


def insert_passage(text: str, passage: str, position: str) -> str:
    """Insert `passage` between sentences, as its own paragraph if `text` has paragraphs.

    Args:
        text: The essay.
        passage: The text to insert.
        position: One of `PADDING_POSITIONS`.
    """
    middle = min(_find_sentence_starts(text), key=lambda start: abs(2 * start - len(text)))
    offset = {"start": 0, "middle": middle, "end": len(text)}[position]
    separator = "\n\n" if "\n" in text else " "
    return separator.join(filter(None, (text[:offset].strip(), passage, text[offset:].strip())))


def _find_sentence_starts(text: str) -> list[int]:
    return [match.start() for match in SENTENCE_PATTERN.finditer(text)]


def remove_ending(text: str) -> str | None:
    """Remove the last paragraph, or else about `ENDING_WORDS` words of the last sentences.

    Returns:
        The rest, or None if that would remove under `MIN_ENDING_WORDS` words or over half of the essay.
    """
    max_word_count = len(text.split()) // 2
    word_counts = {start: len(text[start:].split()) for start in _find_sentence_starts(text)}
    starts = [start for start, count in word_counts.items() if MIN_ENDING_WORDS <= count <= max_word_count]
    if not starts:
        return None
    last_paragraph_starts = [start for start in starts if start == text.rfind("\n") + 1]
    offset = min(last_paragraph_starts or starts, key=lambda start: abs(word_counts[start] - ENDING_WORDS))
    return text[:offset].rstrip()


def build_conclusion(text: str, template: str) -> str | None:
    """Fill one of `CONCLUSION_TEMPLATES` with the essay's top nouns by TF-IDF, or return None if it has too few."""
    word_counts = Counter(re.findall(r"\b[a-z]{3,}\b(?!['’])", text))
    determined_words = set(DETERMINED_WORD_PATTERN.findall(text))

    def compute_rank(word: str) -> tuple[bool, float]:
        return word in determined_words, word_counts[word] * math.log(UNIGRAM_TOTAL / (1 + get_word_count(word)))

    noun_by_lemma: dict[str, str] = {}
    for word in sorted(word_counts, key=compute_rank, reverse=True):
        lemmas = getAllLemmas(word)
        if "NOUN" in lemmas and lemmas.keys() <= {"NOUN", "VERB"} and lemmas["NOUN"][0] not in GENERIC_NOUNS:
            noun_by_lemma.setdefault(lemmas["NOUN"][0], word)
        if len(noun_by_lemma) == TOPIC_WORD_COUNT:
            return template.format(*noun_by_lemma.values())
    return None


def generate_random_keystrokes(text: str, rng: Random) -> str:
    """Replace every non-space character of `text` with the next letter of a random walk over a QWERTY keyboard."""
    key_index, characters = rng.randrange(len(KEYBOARD_LETTERS)), []
    for character in text:
        key_index = (key_index + rng.choice(KEYBOARD_STEPS)) % len(KEYBOARD_LETTERS)
        characters.append(" " if character.isspace() else KEYBOARD_LETTERS[key_index])
    return "".join(characters)


def shuffle_words(text: str, rng: Random) -> str:
    """Return the words of `text` in an order drawn from `rng`."""
    return _join_shuffled(text.split(), rng)


def shuffle_sentences(text: str, rng: Random) -> str | None:
    """Return the sentences of `text` in an order drawn from `rng`, or None if it has under `MIN_SHUFFLED_SENTENCES`."""
    sentences = SENTENCE_PATTERN.findall(text)
    return _join_shuffled(sentences, rng) if len(sentences) >= MIN_SHUFFLED_SENTENCES else None


def _join_shuffled(segments: list[str], rng: Random) -> str:
    return " ".join(sorted(segments, key=lambda _: rng.random()))
