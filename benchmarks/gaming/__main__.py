"""Print how edits to held-out essays move each model's scores and flags, beside the requirement on each figure."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from benchmarks.gaming.corpora import COLUMNS, SPLITS, Corpora
from benchmarks.gaming.pairs import EDITS, JUNK_EDITS, build_pairs
from benchmarks.gaming.scoring import score_texts
from benchmarks.gaming.table import MIN_CELL_ESSAYS, MISS_MARK, Cell, build_table, find_ignored_flags
from benchmarks.tables import print_table
from data_tat.temporary_directories import create_private_directory
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.process_setup import configure_allocator


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="built-in models or checkpoints")
    parser.add_argument("--asap", type=Path, required=True, metavar="TSV", help="ASAP's training_set_rel3.tsv")
    for option, corpus in (("--asap2", "ASAP 2.0"), ("--ellipse", "ELLIPSE")):
        parser.add_argument(option, type=Path, metavar="CSV", help=f"{corpus}'s train split, for --split dev")
        parser.add_argument(f"{option}-test", type=Path, metavar="CSV", help=f"{corpus}'s test split")
    parser.add_argument("--split", choices=SPLITS, default="test", help="dev shares no essay with test")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS), help="the columns to print")
    parser.add_argument("--edits", nargs="+", choices=EDITS, default=list(EDITS), help="the edits to measure")
    parser.add_argument("--essays", type=int, default=MIN_CELL_ESSAYS, help="the number of essays in a cell")
    parser.add_argument("--junk-essays", type=int, help=f"overrides --essays for {', '.join(JUNK_EDITS)}")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the essays' selection and of the edits")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the encoder's hidden states between runs")
    parser.add_argument("--precision", choices=("auto", "fp32", "bf16"), help="overrides each model's precision")
    arguments = parser.parse_args()
    if arguments.junk_essays is None:
        arguments.junk_essays = arguments.essays
    if min(arguments.essays, arguments.junk_essays) < 1:
        parser.error("--essays and --junk-essays must be at least 1")
    if arguments.split == "test":
        arguments.asap2, arguments.ellipse = arguments.asap2_test, arguments.ellipse_test
    if not (arguments.asap2 and arguments.ellipse):
        suffix = "-test" if arguments.split == "test" else ""
        parser.error(f"--split {arguments.split} needs --asap2{suffix} and --ellipse{suffix}")
    return arguments


def _measure_model(
    name: str, corpora: Corpora, arguments: argparse.Namespace, cache_directory: Path
) -> dict[str, dict[str, Cell]]:
    """Return the cell of each edit, for each column."""
    checkpoint = Checkpoint.load(name, arguments.precision)
    if checkpoint.fingerprints is None:
        raise SystemExit(f"{name} has no fingerprints, so its held-out essays are unknown.")
    scorer, config = checkpoint.create_pipeline(), checkpoint.model.config
    texts_by_prompt, cells_by_column = corpora.group_texts_by_prompt(), {}
    for column_name in arguments.columns:
        column, pairs_by_edit = corpora.build_column(column_name), {}
        for edit_name in dict.fromkeys(["unedited", *arguments.edits]):
            essays = column.iter_held_out_essays(checkpoint.fingerprints)
            max_count = arguments.junk_essays if edit_name in JUNK_EDITS else arguments.essays
            pairs_by_edit[edit_name] = build_pairs(edit_name, essays, max_count, texts_by_prompt, corpora.seed)
        texts = [text for pairs in pairs_by_edit.values() for pair in pairs for text in (pair.before, pair.after)]
        expected_length = column.median_word_count if config.reference_length else None
        records = score_texts(scorer, texts, expected_length, cache_directory)
        unedited_records = [records[pair.before] for pair in pairs_by_edit["unedited"]]
        ignored_flags = frozenset() if config.reference_length else find_ignored_flags(unedited_records)
        cells_by_column[column_name] = {
            edit_name: Cell(config.rubric, pairs, records, ignored_flags) for edit_name, pairs in pairs_by_edit.items()
        }
    return cells_by_column


def main() -> None:
    """Run the benchmark with the arguments in `sys.argv`."""
    arguments = _parse_arguments()
    configure_allocator()
    corpora = Corpora.read(arguments.asap, arguments.asap2, arguments.ellipse, arguments.split, arguments.seed)
    with nullcontext(arguments.cache) if arguments.cache else create_private_directory() as cache_directory:
        for name in arguments.models:
            print_table(build_table(name, _measure_model(name, corpora, arguments, cache_directory)))
    print(f"A trait's figure is the mean change in `raw`, as a share of its range. {MISS_MARK} marks a miss.")


if __name__ == "__main__":
    main()
