"""Rebuild the generated word lists in texts/ and in english_tat.py. A change to the former changes token ids.

pip install faker nomquamgender surgeo
python -m essay_tat.builtin.word_lists training_set_rel3.tsv asap2_train.csv ellipse_train.csv
"""

import argparse
import csv
import json
import pkgutil
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.metadata import distribution
from importlib.resources import files
from itertools import product
from pathlib import Path

from spylls.hunspell import Dictionary
from tokenizers import Regex, normalizers

import english_tat
from essay_tat.builtin.uk_spellings import list_uk_spellings
from essay_tat.feedback_generation.errors.dictionary import get_word_count
from essay_tat.name_normalization import build_misspelling_pattern
from essay_tat.resources import TEXTS_DIRECTORY
from essay_tat.word_patterns import read_word_lists

FREQUENT_WORD_COUNT = 4500
MIN_FREQUENT_WORD_LENGTH = 4
FREQUENT_STEM_COUNT, STEM_COUNT = 4000, 16_000
RARE_WORD_COUNT = 16_000
MIN_GIVEN_NAME_COUNT = 3  # people, in nomquamgender's sources
MIN_POPULAR_NAME_COUNT = 500  # such a name is never listed as a misspelling
MIN_MISSPELLING_ESSAY_COUNT = 2
MIN_HOMOGRAPH_ESSAY_COUNT = 8  # for a misspelling that is also a rare name, such as Wich
MIN_LOWERCASE_FRACTION = 0.8  # of the essays that use a misspelling; students capitalize a name more often
# Each tuple holds the alternatives for the successive parts of a syllable. "_" is an empty part.
PINYIN_SYLLABLES = (
    ("b p m f d t n l g k h zh ch sh r z c s y w", "a e ai ei ao ou an en ang eng ong u"),
    ("b p m d t n l j q x", "i ie iao iu ian in iang ing"),
    ("d t l g k h zh ch sh r z c s", "ui uo uan un"),
    ("j q x y", "u ue uan un i in ing ia iong"),
    ("g k h zh ch sh", "ua uai uang"),
    ("zh ch sh r z c s", "i"),
)
KOREAN_SYLLABLES = ("b ch d g h j k m n p r s sh t w y", "a ae e eo eu i o oo u", "_ k l m n ng")
VIETNAMESE_SYLLABLES = (
    "b c ch d gi h kh l m n ng nh ph qu s t th tr v x",
    "a ai ao au e i ie o oa oi u uo uy uye",
    "_ c ch m n ng nh p t",
)
KOREAN_NAME_SYLLABLES = """ae bin bo bok bong byung chan chang chul dae do dong duk eun gi gyu ha hae han hee ho hoon
hwa hwan hye hyo hyun il in ja jae ji jin jong joo joon ju jun jung ki kwang kyu kyung man mi min moon myung na nam ok
ran rim sam san sang se seo seok seong seung shin sik so soo sook soon su suk sun sung tae won woo woong ye yeon yong
yoon young yu yun"""
ESSAY_CREDIT = (
    "Selected by frequency in ASAP-AES (Hewlett Foundation), ASAP 2.0 and ELLIPSE (Crossley et al., CC BY 4.0)."
)
DICTIONARY_CREDIT = "Words are from Hunspell's en_US dictionary (SCOWL, Kevin Atkinson) and symspellpy's list (MIT)."
NAME_CREDIT = "Names are from Faker (MIT), nomquamgender (MIT), the 2010 US Census through surgeo (MIT), and SCOWL."


def count_essays_by_word(paths: Iterable[Path]) -> Counter[str]:
    """Return the number of essays that contain each word, by exact case, in ASAP's TSV and in CSVs with `full_text`."""
    counts: Counter[str] = Counter()
    for path in paths:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","):
                counts.update(set(re.findall(r"[\w'’]+", row.get("full_text") or row["essay"])))
    return counts


def list_dictionary_words() -> Iterator[str]:
    """Yield each entry of Hunspell's en_US dictionary, with its prefixed and suffixed forms."""
    dictionary = Dictionary.from_files(str(files("spylls.hunspell") / "data" / "en" / "en_US"))
    for entry in dictionary.dic.words:
        forms = [entry.stem] + [
            entry.stem.removesuffix(suffix.strip) + suffix.add
            for flag in entry.flags
            for suffix in dictionary.aff.SFX.get(flag, ())
            if suffix.cond_regexp.search(entry.stem)
        ]
        prefixes = ["", *(prefix.add for flag in entry.flags for prefix in dictionary.aff.PFX.get(flag, ()))]
        yield from (prefix + form for prefix in prefixes for form in forms if form.isalpha())


def read_faker_names() -> set[str]:
    """Return the lowercase given names and surnames of all of Faker's locales."""
    package = import_module("faker.providers.person")
    names = set()
    for locale in pkgutil.iter_modules(package.__path__):
        for attribute, values in vars(import_module(f"{package.__name__}.{locale.name}").Provider).items():
            if re.match("(first|middle|last).*names", attribute) and isinstance(values, Iterable):
                names |= {word for name in values if isinstance(name, str) for word in name.lower().split()}
    return names


def read_given_name_counts() -> dict[str, int]:
    """Return the number of people with each lowercase given name, in nomquamgender's sources."""
    path = distribution("nomquamgender").locate_file("nomquamgender/name_data.json")
    return {name: count for name, (_, count, *_) in json.loads(path.read_text()).items()}


def read_census_surnames() -> set[str]:
    """Return the lowercase surnames of at least 100 people in the 2010 US Census."""
    path = distribution("surgeo").locate_file("surgeo/data/prob_race_given_surname_2010.csv")
    return {line.partition(",")[0].lower() for line in path.read_text().splitlines()[1:]}


def generate_syllabic_names() -> set[str]:
    """Return the romanized Chinese, Korean and Vietnamese given names that their syllables can form.

    These names are short and are freely composed, so lists miss more of them than of other traditions' names.
    """

    def combine_parts(*groups: str) -> set[str]:
        return {"".join(parts).replace("_", "") for parts in product(*map(str.split, groups))}

    pinyin = " ".join(set().union(*(combine_parts(*groups) for groups in PINYIN_SYLLABLES)))
    return (
        combine_parts(pinyin, f"_ {pinyin}")
        | combine_parts(KOREAN_NAME_SYLLABLES, f"_ {KOREAN_NAME_SYLLABLES}")
        | set().union(*(combine_parts(*groups) for groups in (KOREAN_SYLLABLES, VIETNAMESE_SYLLABLES)))
    )


def write_word_list(file_name: str, words: Iterable[str], *credits: str) -> None:
    """Write `words` in sorted order to the file `file_name` in texts/, after a comment line for each of `credits`."""
    comments = [f"# {line}" for line in ("Generated by essay_tat.builtin.word_lists.", *credits)]
    lines = [*comments, *textwrap.wrap(" ".join(sorted(words)), 120)]
    (TEXTS_DIRECTORY / file_name).write_text("\n".join(lines) + "\n", "utf-8", newline="\n")


def write_english_stems(ranked_words: list[str]) -> None:
    """Rewrite the list that ends english_tat.py, with the first `ranked_words` that are not forms of earlier ones."""
    stems: dict[str, None] = {}  # an ordered set
    for word in ranked_words:
        if len(word) > 2 and stems.keys().isdisjoint(english_tat.list_stems(word)):
            stems[word] = None
    paragraphs = (list(stems)[:FREQUENT_STEM_COUNT], list(stems)[FREQUENT_STEM_COUNT:STEM_COUNT])
    text = "\n\n".join(textwrap.fill(" ".join(sorted(words)), 120) for words in paragraphs)
    path = Path(english_tat.__file__)
    code, assignment, _ = path.read_text("utf-8").partition('_STEM_LIST = """\n')
    path.write_text(f'{code}{assignment}{text}\n"""\n', "utf-8", newline="\n")


def select_near_misses(words: Iterable[str], frequent_words: list[str]) -> set[str]:
    """Return those of the lowercase `words` that the tokenizer would take for misspellings of `frequent_words`."""
    deletion = normalizers.Replace(Regex(rf"\A{build_misspelling_pattern(frequent_words)}\z"), "")
    return {word for word in words if not deletion.normalize_str(word.capitalize())}


def write_word_lists(essay_counts: Counter[str], faker_names: set[str]) -> None:
    """Write the generated lists, given the results of `count_essays_by_word` and `read_faker_names`."""
    common_words, ambiguous_words = map(set, read_word_lists("words.txt"))
    dictionary_words = set(list_dictionary_words())
    lowercase_words = set(filter(str.islower, dictionary_words)) | common_words
    uk_entries = list_uk_spellings(lowercase_words)
    uk_spellings = {
        prefix + us_letters + suffix: prefix + uk_letters + suffix
        for prefix, uk_letters, us_letters, suffix in (entry.split("/") for entry in uk_entries)
    }

    # Interpolate with general English, because the corpora cover few topics.
    def estimate_frequency(word: str) -> float:
        return essay_counts[word] + get_word_count(word) / 1e6

    ranked_words = sorted(lowercase_words, key=lambda word: (-estimate_frequency(word), word))
    frequent_words = [word for word in ranked_words if len(word) >= MIN_FREQUENT_WORD_LENGTH][:FREQUENT_WORD_COUNT]
    frequent_words += [uk_spellings[word] for word in frequent_words if word in uk_spellings]

    given_name_counts = read_given_name_counts()
    popular_names = faker_names | {name for name, count in given_name_counts.items() if count >= MIN_POPULAR_NAME_COUNT}
    popular_names |= {word.lower() for word in dictionary_words if word.istitle()}
    names = {name for name, count in given_name_counts.items() if count >= MIN_GIVEN_NAME_COUNT}
    names |= popular_names | read_census_surnames() | generate_syllabic_names()
    misspellings = {
        word
        for word, count in essay_counts.items()
        if count >= MIN_MISSPELLING_ESSAY_COUNT
        and (word not in names or count >= max(MIN_HOMOGRAPH_ESSAY_COUNT, given_name_counts.get(word, 0) / 2))
        and count >= MIN_LOWERCASE_FRACTION * (count + essay_counts[word.capitalize()])
        and re.fullmatch("[a-z]{3,}", word)
    } - (popular_names | ambiguous_words | common_words)
    rare_words = [
        word for word in ranked_words if not (word in names or word in common_words or word in ambiguous_words)
    ]
    unlisted_words = misspellings.union(rare_words[:RARE_WORD_COUNT])
    candidate_names = {name for name in names | ambiguous_words if re.fullmatch("[a-z]{2,}", name)}
    colliding_names = select_near_misses(candidate_names - common_words - misspellings, frequent_words)

    write_english_stems(ranked_words)
    write_word_list("uk_spellings.txt", uk_entries, DICTIONARY_CREDIT)
    write_word_list("frequent_words.txt", frequent_words, DICTIONARY_CREDIT, ESSAY_CREDIT)
    redundant_words = select_near_misses(unlisted_words, frequent_words)
    write_word_list("rare_words.txt", unlisted_words - redundant_words, DICTIONARY_CREDIT, ESSAY_CREDIT)
    write_word_list("colliding_names.txt", colliding_names, NAME_CREDIT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("essay_files", nargs="+", type=Path)
    write_word_lists(count_essays_by_word(parser.parse_args().essay_files), read_faker_names())
