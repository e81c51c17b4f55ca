"""The flag `sensitive_content`: the share of real essays that get it, and its recall on held-out sentences.

The sentences are model-labelled, and were written before the rules by the model that then wrote the rules.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path

from benchmarks.tables import TableRows, print_table
from data_tat.tables.loading import open_table
from datasets_asap.corpus import clean_transcription
from sensitive_tat import find_sensitive_spans

HELD_OUT_PATH = Path(__file__).with_name("sensitive_held_out.tsv")
NEGATIVE_LABEL = "none"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options to `parser`."""
    parser.add_argument(
        "--student-essays",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="ASAP's training_set_rel3.tsv, and the test CSV files of ASAP 2.0 and ELLIPSE",
    )


def read_labeled_sentences(path: Path) -> dict[str, list[str]]:
    """Return the sentences of a TSV file with the columns `label` and `text`, by label."""
    sentences: dict[str, list[str]] = {}
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            sentences.setdefault(row["label"], []).append(row["text"])
    return sentences


def read_test_essays(path: Path) -> list[str]:
    """Return a corpus file's essays. Of ASAP's, only those with odd ids: the rules were developed on the others."""
    table = open_table(path)
    if "essay_set" in table.columns:
        return [clean_transcription(row.cells["essay"]) for row in table if int(row.cells["essay_id"]) % 2]
    text_column = table.require_column("full_text")
    return [row.cells[text_column] for row in table]


def format_flagged_share(texts: Sequence[str]) -> str:
    """Run the detector on `texts`, and return the flagged share with its counts, such as "25.00% (1 of 4)"."""
    flagged_count = sum(bool(find_sensitive_spans(text)) for text in texts)
    return f"{flagged_count / len(texts):.2%} ({flagged_count:,} of {len(texts):,})"


def measure_accuracy(arguments: argparse.Namespace) -> TableRows:
    """Return rows of the measure's name, an empty cell for Harper, which has no such flag, and our result."""
    essays = {path.name: read_test_essays(path) for path in arguments.student_essays}
    disclosures = read_labeled_sentences(HELD_OUT_PATH)
    negatives = disclosures.pop(NEGATIVE_LABEL)
    groups = {}
    for title, parts in (("Real essays flagged", essays), ("Model-labelled disclosures flagged", disclosures)):
        if parts:
            groups[f"{title} `sensitive_content`"] = [text for texts in parts.values() for text in texts]
            groups |= {f"{title}, {name}": texts for name, texts in parts.items()}
    groups["Model-labelled hard negatives flagged"] = negatives
    return [[name, "", format_flagged_share(texts)] for name, texts in groups.items()]


def main() -> None:
    """Print this benchmark's rows by themselves."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    print_table([["measure", "result"], *([name, result] for name, _, result in measure_accuracy(parser.parse_args()))])


if __name__ == "__main__":
    main()
