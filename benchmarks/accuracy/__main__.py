"""Print the accuracy tables: on unseen prompts, from a few labels, and within a prompt. An interrupted run resumes."""

import argparse
from pathlib import Path

from benchmarks.accuracy.corpora import Corpora
from benchmarks.accuracy.cross_prompt import CrossPromptBenchmark
from benchmarks.accuracy.in_prompt import build_asap_table, build_split_table
from benchmarks.tables import print_table
from essay_tat.builtin.general_model import encode_assignments
from essay_tat.distributed import compute_digest
from essay_tat.process_setup import configure_allocator
from essay_tat.training.recipes import Recipe, Settings
from essay_tat.training.resume import ResumeCache

INPUT_ARGUMENTS = ("data", "asap_plus_plus", "folds", "asap2", "asap2_test", "ellipse", "ellipse_test")
SECTIONS = ("few-labels", "unseen-prompt", "curve", "in-prompt", "splits")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="ASAP's training_set_rel3.tsv")
    parser.add_argument("--asap-plus-plus", required=True, help="the directory of ASAP++'s files")
    parser.add_argument("--folds", help="the folds of ASAP's prompts; by default, random ones")
    for option, corpus in (("--asap2", "ASAP 2.0"), ("--ellipse", "ELLIPSE")):
        parser.add_argument(option, required=True, metavar="CSV", help=f"{corpus}'s train split")
        parser.add_argument(f"{option}-test", required=True, metavar="CSV", help=f"{corpus}'s test split")
    parser.add_argument(
        "--output", type=Path, required=True, help="a directory for partial results; empty it if the code changes"
    )
    parser.add_argument(
        "--cache", type=Path, help="a directory for the encoder's hidden states; by default, in --output"
    )
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the tables to print")
    parser.add_argument(
        "--sample-splits", action="store_true", help="train on general's sample of each train split, to encode less"
    )
    parser.add_argument("--draws", type=int, default=20, help="the number of draws for up to 30 labels")
    parser.add_argument("--slow-draws", type=int, default=1, help="the number of draws for more labels")
    parser.add_argument("--plot", type=Path, default=Path("docs/images/learning-curve.png"), help="the curve's path")
    parser.add_argument("--encoder", default=Recipe.encoder, help="a directory or Hub id")
    parser.add_argument("--layers", type=int, default=Recipe.layers, help="the number of encoder layers")
    return parser.parse_args()


def main() -> None:
    """Run the benchmark with the arguments in `sys.argv`."""
    arguments = _parse_arguments()
    configure_allocator()
    corpora, recipe = Corpora.from_arguments(arguments), Recipe(encoder=arguments.encoder, layers=arguments.layers)
    cache_directory = arguments.cache or arguments.output / "cache"
    input_paths = [getattr(arguments, name) for name in INPUT_ARGUMENTS]
    results_directory = arguments.output / compute_digest(recipe, input_paths)  # so other inputs never reuse results
    results = ResumeCache(results_directory)

    if {"few-labels", "unseen-prompt", "curve"} & set(arguments.only):
        extra_texts = CrossPromptBenchmark.get_extra_texts(corpora)
        with encode_assignments(corpora.assignments, extra_texts, recipe, cache_directory) as data:
            benchmark = CrossPromptBenchmark(corpora, data, results, arguments.draws, arguments.slow_draws)
            if "few-labels" in arguments.only:
                print_table(benchmark.build_few_label_table())
            if "unseen-prompt" in arguments.only:
                print_table(benchmark.build_asap2_table())
            if "curve" in arguments.only:
                print_table(benchmark.build_learning_curve(arguments.plot))
    settings = Settings(recipe, folds=arguments.folds, cache=cache_directory)
    if "in-prompt" in arguments.only:
        print_table(build_asap_table(corpora, settings, results_directory))
    if "splits" in arguments.only:
        print_table(build_split_table(corpora, settings, results))


if __name__ == "__main__":
    main()
