"""Normalization rules that replace every proper name with one placeholder, so that names cannot affect a score.

A name is a capitalized word that is neither an ordinary word nor a misspelling of one. The lists are in texts/:

- words.txt: common words from RoBERTa's vocabulary, with their inflections. Its second paragraph lists ambiguous words,
  such as Hope and Young, which count as names unless they start a sentence or the text capitalizes every word.
- rare_words.txt: less common words, and frequent misspellings that are more than one edit from a frequent word.
- frequent_words.txt: a word within one edit of one of these counts as a misspelling.
- colliding_names.txt: the names that would otherwise count as misspellings, such as Brian and Mei.
"""

from functools import cache

from essay_tat.word_patterns import build_near_miss_pattern, build_trie_pattern, read_word_lists
from flags_tat import PLACEHOLDER_NAME

ENGLISH_SUFFIX_PATTERN = "[A-Z][a-z]{3,}(?:[st]ions?|ments?|ness|ful+y?|ou?sly|ities|[ai]ble|[ai]bly|ated|ized)"
MIN_TITLE_CASE_WORDS = 4
_FUNCTION_WORDS = "The|And|To|Of|A|In|On|At|Is|It|Are|Was|Were|Be|That|This|For|With|You|We|They|Have|Had|Not|But"
_WORD_END = r"(?![\p{L}_])"


@cache
def get_common_words() -> frozenset[str]:
    """Return the common lowercase words that are never treated as names."""
    return frozenset(read_word_lists("words.txt")[0])


def build_misspelling_pattern(frequent_words: list[str]) -> str:
    """Return a pattern for a capitalized word that is within one edit of `frequent_words`, or has an English suffix."""
    return rf"(?=[A-Z][a-z]+\b)(?:{ENGLISH_SUFFIX_PATTERN}|{build_near_miss_pattern(frequent_words)})"


def _build_word_pattern(words: list[str]) -> str:
    return build_trie_pattern(map(str.capitalize, words)) + _WORD_END


def _build_title_case_pattern() -> str:
    """Return a pattern for each space in a run of capitalized words that includes a function word, unlike a name."""
    token = r"(?=\S)(?>[^\s\p{L}]{0,20}(?:\p{Lu}\S{0,40})?)"
    run_start = rf"(?=(?:{token}(?: |\z)){{{MIN_TITLE_CASE_WORDS}}})"
    function_word = rf"(?=(?:{token} ){{1,20}}?(?<=[\p{{L}},] )(?:{_FUNCTION_WORDS}) (?!\p{{Ll}}))"
    # \G continues from the previous match, and \K drops the token from this one.
    return rf"(?=[^\p{{Ll}} ])(?:\G(?!\A)|(?<!\S)(?=\p{{Lu}}){run_start}{function_word}){token}\K (?!\p{{Ll}})"


@cache
def build_name_rules() -> tuple[tuple[str, str], ...]:
    """Build the rules that replace names, links and anonymization tags, and remove emoji.

    Returns:
        Pairs of an Oniguruma pattern and its replacement. Apply them in order, after normalizing quotes and whitespace.
    """
    common_words, ambiguous_words = read_word_lists("words.txt")
    ordinary_word = _build_word_pattern(common_words + read_word_lists("rare_words.txt")[0])
    ambiguous_word = _build_word_pattern(ambiguous_words)
    colliding_name = _build_word_pattern(read_word_lists("colliding_names.txt")[0])
    near_miss = build_misspelling_pattern(read_word_lists("frequent_words.txt")[0])

    # The named group is only a definition, which \g<unknown> calls, so that the large trie appears once.
    unknown_word = rf"(?<unknown>(?!{ordinary_word}|\p{{L}}+n'[tT]\b)(?!I')\p{{Lu}}(?:'\p{{L}})?\p{{Ll}}){{0}}"
    contraction = r"(?i:t|d|m|ll|re|ve)\b"
    # A name may continue after a hyphen or an apostrophe, as Ji-ho does, but a contraction is not part of it.
    name_word = r"\g<unknown>[\p{L}\p{M}_]*"
    name_suffix = rf"(?:-\p{{L}}+|'(?![sS]\b|{contraction})\p{{L}}+)*"
    surname_particles = r"(?:(?i:van|von|der|de|del|la|da|bin|al|el)[ \x01-])*"
    is_mid_sentence = r"(?<=[\p{Ll},] )"
    # A near miss is still a name if it is possessive or hyphenated, or is in mid-sentence and precedes a name.
    misspelling = (
        rf"(?!{colliding_name})(?!{is_mid_sentence}\p{{L}}+ \g<unknown>)"
        rf"{near_miss}(?![\p{{L}}\p{{M}}_]|-\p{{L}}|'(?!{contraction})\p{{L}})"
    )
    # Any unknown word after a title is a name. An ambiguous word is otherwise a name only in mid-sentence.
    title = r"(?:Mrs?|Ms|Miss|Dr)\.?[ \x01]"
    name_context = rf"(?:{title}|(?=\g<unknown>)(?:{is_mid_sentence}|(?!{ambiguous_word}))(?!{misspelling}))"
    anonymization_tag = r"@[A-Z]+\d*"  # such as ASAP's @PERSON1
    name_start = rf"(?=[@\p{{Lu}}])(?:{anonymization_tag}|\b{name_context}{name_word}){name_suffix}"
    return (
        (r"\s*\p{So}[\p{So}\p{Sk}]*", ""),  # emoji, like links, take many tokens and would inflate the length
        (r"\b(?:https?://|www\.)\S*[^\s.,;:!?)\"']|\b[\w.+-]{1,64}@[a-z\d-]+(?:\.[a-z\d-]+)+", PLACEHOLDER_NAME),
        (r"@(?:NUM|MONEY|PERCENT)\d*", "10"),
        # Where every word is capitalized, a capital is no evidence of a name. U+0001 marks the spaces there.
        (_build_title_case_pattern(), "\x01"),
        # Replace each name with NUL, and then each run of them with one placeholder.
        (rf"{name_start}(?: {surname_particles}(?!{title}){name_word}{name_suffix})*{unknown_word}", "\0"),
        (rf"\x00(?:[ \x01]{surname_particles}\x00| {ambiguous_word})*", PLACEHOLDER_NAME),
        (r"\x01", " "),
    )
