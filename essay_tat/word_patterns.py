"""Read the word lists in texts/, and compile them into Oniguruma patterns for the tokenizer's normalizer."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from essay_tat.resources import TEXTS_DIRECTORY

_ANY_LETTER = r"\w"  # compiles much faster than a character class

type _Trie = tuple[str, dict[str, _Trie]]  # a node's pattern, and its children by letter; the key "" ends a word


def read_word_lists(file_name: str) -> list[list[str]]:
    """Return the words of each paragraph of the file `file_name` in texts/, without the lines that start with "#"."""
    lines = (TEXTS_DIRECTORY / file_name).read_text("utf-8").splitlines()
    text = "\n".join(line for line in lines if not line.startswith("#"))
    return [paragraph.split() for paragraph in text.split("\n\n")]


def join_alternatives(patterns: list[str]) -> str:
    """Return a pattern that matches any of `patterns`."""
    return patterns[0] if len(patterns) == 1 else f"(?:{'|'.join(patterns)})"


def build_trie_pattern(words: Iterable[str]) -> str:
    """Return a pattern that matches any of `words`. A trie matches much faster than a flat alternation."""

    def build_subpattern(sorted_words: list[str], depth: int) -> str:
        if len(sorted_words) == 1:
            return sorted_words[0][depth:]
        groups = groupby(sorted_words, itemgetter(slice(depth, depth + 1)))
        return join_alternatives([letter + build_subpattern(list(group), depth + 1) for letter, group in groups])

    return build_subpattern(sorted(dict.fromkeys(words)), 0)


def build_near_miss_pattern(words: list[str]) -> str:
    """Return a pattern that matches the capitalized strings within one edit of any of the lowercase `words`.

    An edit deletes, inserts or substitutes a word character, or transposes two adjacent letters.
    """
    _, subtries = _build_trie(sorted(words))
    return join_alternatives(
        [
            *(letter.upper() + _build_single_edit_pattern(subtrie) for letter, subtrie in subtries.items()),
            "[A-Z]" + build_trie_pattern(word[start:] for start in (0, 1) for word in words),
            build_trie_pattern(word[1:].capitalize() for word in words),
            build_trie_pattern(word[1].upper() + word[0] + word[2:] for word in words),
        ]
    )


def _build_trie(sorted_words: list[str]) -> _Trie:
    children = {
        letter: _build_trie([word[1:] for word in group]) if letter else ("", {})
        for letter, group in groupby(sorted_words, itemgetter(slice(1)))
    }
    return join_alternatives([letter + pattern for letter, (pattern, _) in children.items()]), children


def _build_single_edit_pattern(trie: _Trie) -> str:
    """Return a pattern for the words of `trie` with one edit, either at its root or after an exact first letter."""
    pattern, children = trie
    branches = [_ANY_LETTER + pattern]  # insertion
    remainders = []
    for letter, child in children.items():
        if letter:
            child_pattern, grandchildren = child
            remainders.append(child_pattern)
            branches.append(letter + _build_single_edit_pattern(child))
            branches += [
                second + letter + rest for second, (rest, _) in grandchildren.items() if second
            ]  # transposition
    if remainders:
        branches.append(f"{_ANY_LETTER}?{join_alternatives(list(dict.fromkeys(remainders)))}")  # substitution, deletion
    return join_alternatives(branches)
