"""Rebuild a built-in model in place from the public corpora, and write the built-in models' card."""

import argparse
from pathlib import Path

from essay_tat.builtin.general_corpora import read_asap2, read_assignments
from essay_tat.builtin.general_model import build_general_checkpoint, encode_assignments
from essay_tat.checkpoints.loading import load
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES
from essay_tat.checkpoints.model_card import render_model_card
from essay_tat.checkpoints.saving import save_built_in
from essay_tat.cli.console import print_table
from essay_tat.data_loading import load_marks
from essay_tat.formatting import format_verdict_rows
from essay_tat.process_setup import configure_allocator
from essay_tat.publishing.wheel import PROJECT_ROOT
from essay_tat.resources import GENERAL_MODEL
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.final_model import fit_final_model
from essay_tat.training.recipes import Recipe, Settings

ASAP_MODELS = ("asap7", "asap8")


def retrain_asap_model(name: str, data_path: str, settings: Settings) -> None:
    """Train one built-in model, replace its files, and print its verdict.

    Args:
        name: One of `ASAP_MODELS`, which ends with the ASAP prompt's number.
        data_path: The path of ASAP's training_set_rel3.tsv.
        settings: The training settings.
    """
    essays = load_marks(data_path, prompt=int(name.removeprefix("asap")))
    experiment = prepare_experiment(essays, settings, Path("runs", name))  # only resume files are written there
    checkpoint = fit_final_model(experiment, name)
    save_built_in(checkpoint, BUILT_IN_DIRECTORIES[name])
    experiment.resume_cache.delete_files()
    print_table(format_verdict_rows(checkpoint.model.config.verdict or {}), name)


def retrain_general_model(arguments: argparse.Namespace) -> None:
    """Fit `general`, replace its files, and print its verdict. `arguments` has the options of `main`."""
    assignments = read_assignments(arguments.data, arguments.asap2, arguments.ellipse)
    test_essays, recipe = read_asap2(arguments.asap2_test), Recipe(layers=arguments.layers)
    cache_directory = Path(arguments.cache or Path("runs", "general-cache"))
    with encode_assignments(assignments, test_essays.texts, recipe, cache_directory) as data:
        checkpoint = build_general_checkpoint(data, test_essays, recipe.encoder)
    save_built_in(checkpoint, BUILT_IN_DIRECTORIES[GENERAL_MODEL])
    print_table(format_verdict_rows(checkpoint.model.config.verdict or {}), GENERAL_MODEL)


def main() -> None:
    """Parse the command line, retrain the models unless only the card is requested, and write model_card.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    source_group = parser.add_mutually_exclusive_group(required=True)
    source_group.add_argument("data", nargs="?", help="Kaggle's training_set_rel3.tsv")
    source_group.add_argument("--card-only", action="store_true", help="write model_card.md without retraining")
    parser.add_argument("--folds", help="the folds on which asap7 and asap8 are evaluated; by default, random ones")
    parser.add_argument("--cache", help="a directory that keeps the encoder's hidden states between runs")
    general_group = parser.add_argument_group(
        "general", "With these files, rebuild general instead of asap7 and asap8."
    )
    general_group.add_argument("--asap2", metavar="CSV", help="ASAP 2.0's train split")
    general_group.add_argument("--asap2-test", metavar="CSV", help="ASAP 2.0's test split, to report fairness")
    general_group.add_argument("--ellipse", metavar="CSV", help="ELLIPSE's train split")
    general_group.add_argument("--layers", type=int, default=Recipe.layers, help="the number of encoder layers")
    arguments = parser.parse_args()

    configure_allocator()
    general_paths = arguments.asap2, arguments.asap2_test, arguments.ellipse
    if any(general_paths):
        if not (all(general_paths) and arguments.data):
            parser.error("general needs ASAP's file, --asap2, --asap2-test and --ellipse")
        retrain_general_model(arguments)
    elif not arguments.card_only:
        settings = Settings(Recipe(distilled=False), folds=arguments.folds, cache=arguments.cache)
        for name in ASAP_MODELS:
            retrain_asap_model(name, arguments.data, settings)
    card = render_model_card([load(name, "fp32") for name in BUILT_IN_DIRECTORIES])
    (PROJECT_ROOT / "model_card.md").write_text(card, encoding="utf-8")


if __name__ == "__main__":
    main()
