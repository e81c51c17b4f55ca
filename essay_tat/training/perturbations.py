"""Text transforms that degrade an essay. Each takes the text and a random generator, and returns the new text."""

import math
import re
import string
from random import Random

from essay_tat.feedback_generation.errors.words import join_words, split_words
from essay_tat.feedback_generation.sentences import split_sentences
from essay_tat.training.error_synthesis import VOWELS, misspell_word, synthesize_errors

KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl;", "zxcvbnm,.", "1234567890")
KEYBOARD_ROW_WEIGHTS = (2, 6, 1, 0.3)  # random typing stays mostly on the home row
CONSONANTS = "bdfgklmnprstvz"
MIN_SENTENCES_TO_SHUFFLE = 4
MISSPELLED_FRACTION = 1 / 25
ERROR_DENSITY = 0.5  # about one word in 16
MAX_NOISE_CHARACTERS = 300
MAX_BEGINNER_WORDS = 80


def generate_gibberish(text: str, rng: Random) -> str:
    """Return random keystrokes in a random style, with about as many tokens as `text`."""
    # With no alphabet, each word is typed on one keyboard row.
    alphabets = [string.ascii_lowercase, string.ascii_letters + string.digits, "".join(KEYBOARD_ROWS[:3]), None, None]
    alphabet = rng.choice(alphabets)
    max_word_length = rng.choice([4, 7, 10, 25])
    period_probability = rng.choice([0, 0, 0.1])
    is_pronounceable = rng.random() < 0.2

    def generate_word() -> str:
        length = rng.randint(2, max_word_length)
        if is_pronounceable:
            word = "".join(rng.choice(CONSONANTS) + rng.choice(VOWELS) for _ in range(length // 2))
        else:
            characters = alphabet or rng.choices(KEYBOARD_ROWS, KEYBOARD_ROW_WEIGHTS)[0]
            word = "".join(rng.choices(characters, k=length))
        return f"{word}." if rng.random() < period_probability else word

    character_count = len(text) // 2  # gibberish takes about twice as many tokens per character
    characters_per_word = max_word_length // 2 + 2  # the mean length, plus a space
    word_count = max(3, character_count // characters_per_word)
    return " ".join(generate_word() for _ in range(word_count))


def shuffle_words(text: str, rng: Random) -> str:
    """Return the words of `text` in random order."""
    words = text.split()
    return " ".join(rng.sample(words, len(words)))


def shuffle_sentences(text: str, rng: Random) -> str:
    """Return the sentences of `text` in random order, or `text` if it has fewer than `MIN_SENTENCES_TO_SHUFFLE`."""
    sentences = _split_sentences(text)
    if len(sentences) < MIN_SENTENCES_TO_SHUFFLE:
        return text
    return " ".join(rng.sample(sentences, len(sentences)))


def repeat_sentences(text: str, rng: Random) -> str:
    """Append all sentences of `text` again, or only the second half of them."""
    sentences = _split_sentences(text)
    start_index = rng.choice([0, 0, len(sentences) // 2])
    return " ".join([text, *sentences[start_index:]])


def append_noise(text: str, rng: Random) -> str:
    """Append gibberish or random punctuation."""
    punctuation = " ".join("".join(rng.choices(string.punctuation, k=rng.randint(1, 5))) for _ in range(25))
    return f"{text} {rng.choice([generate_gibberish(text[:MAX_NOISE_CHARACTERS], rng), punctuation])}"


def convert_to_uppercase(text: str, rng: Random) -> str:
    """Return `text` in upper case."""
    return text.upper()


def capitalize_words(text: str, rng: Random) -> str:
    """Return `text` with the first letter of every word in upper case."""
    return re.sub(r"(?<!\S)[a-z]", lambda match: match[0].upper(), text)


def remove_spaces_after_stops(text: str, rng: Random) -> str:
    """Remove the whitespace after each period, or after commas and the other stops too."""
    return re.sub(rng.choice([r"(?<=\.)\s+", r"(?<=[.,!?])\s+"]), "", text)


def add_errors(text: str, rng: Random) -> str:
    """Add the errors of grammar, punctuation and spelling on which the error tagger is trained."""
    return join_words([word for word, _ in synthesize_errors(split_words(text), rng, ERROR_DENSITY)])


def imitate_beginner(text: str, rng: Random) -> str:
    """Imitate a very weak writer: short, heavily misspelled, with missing words, and no capitals or punctuation."""
    words = re.sub(r"[.,!?\"“”]", "", text).lower().split()[:MAX_BEGINNER_WORDS]
    remaining_words = [word for word in words if rng.random() > 0.06]
    return misspell_words(" ".join(remaining_words), rng, fraction=rng.uniform(0.2, 0.6))


def misspell_words(text: str, rng: Random, fraction: float = MISSPELLED_FRACTION, capitalize: bool = False) -> str:
    """Misspell `fraction` of the words, rounded up, if that many are lowercase and have four or more letters."""
    words = text.split()
    candidate_indices = [index for index, word in enumerate(words) if re.fullmatch("[a-z]{4,}", word)]
    for index in rng.sample(candidate_indices, min(len(candidate_indices), math.ceil(fraction * len(words)))):
        misspelling = misspell_word(words[index], rng)
        words[index] = misspelling.capitalize() if capitalize else misspelling
    return " ".join(words)


def _split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in split_sentences(text)]
