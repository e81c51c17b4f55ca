"""Normalization rules that rewrite UK spellings as US ones, so that the choice between them cannot affect a score.

texts/uk_spellings.txt lists whole words, so no rule can alter another word or correct a misspelling. An entry such as
"reali/s/z/ed" holds the common prefix, the UK letters, the US letters and the common suffix.
"""

from collections import defaultdict
from functools import cache

from essay_tat.word_patterns import build_trie_pattern, join_alternatives, read_word_lists

SURNAME_ENTRIES = ("Stor/e//y",)  # respelled, it would be a common word and no longer be replaced as a name


@cache
def build_spelling_rules() -> tuple[tuple[str, str], ...]:
    """Build the rules that rewrite UK spellings in lower case, with an initial capital, or in upper case.

    A replacement cannot reference a capture group, so each rule matches only the letters that differ, and checks the
    rest of the word with lookarounds. The words that differ in the same letters share a rule.

    Returns:
        Pairs of an Oniguruma pattern and its replacement.
    """
    # From the UK and US letters, to the suffix, to the prefixes.
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in read_word_lists("uk_spellings.txt")[0]:
        capitalized_entry = entry.capitalize() if entry[0] != "/" else "/".join(_capitalize_initial_edit(entry))
        for cased_entry in (entry, capitalized_entry, entry.upper()):
            if cased_entry in SURNAME_ENTRIES:
                continue
            prefix, uk_letters, us_letters, suffix = cased_entry.split("/")
            groups[uk_letters, us_letters][suffix].append(prefix)
    return tuple(
        (_build_letters_pattern(uk_letters, prefixes_by_suffix), us_letters)
        for (uk_letters, us_letters), prefixes_by_suffix in groups.items()
    )


def _capitalize_initial_edit(entry: str) -> tuple[str, ...]:
    prefix, uk_letters, us_letters, suffix = entry.split("/")
    return prefix, uk_letters.capitalize(), us_letters.capitalize(), suffix


def _build_letters_pattern(uk_letters: str, prefixes_by_suffix: dict[str, list[str]]) -> str:
    """Return a pattern that starts with the literal `uk_letters`, which lets the regex engine skip most of a text."""
    branches = [
        rf"(?={suffix}\b)(?<={'|'.join(rf'\b{prefix}{uk_letters}' for prefix in prefixes)})"
        for suffix, prefixes in prefixes_by_suffix.items()
    ]
    # Rule out most words by the preceding letter, because a lookbehind tries its alternatives one by one.
    contexts = sorted({prefix[-1:] + uk_letters for prefixes in prefixes_by_suffix.values() for prefix in prefixes})
    any_suffix = build_trie_pattern(prefixes_by_suffix)
    return rf"{uk_letters}(?={any_suffix}\b)(?<={'|'.join(contexts)}){join_alternatives(branches)}"
