"""The entry points: `train` writes a checkpoint, and `crossval` evaluates a recipe. Both fit models the same way."""

from pathlib import Path
from typing import Any

from data_tat.atomic_io import check_output_directory
from data_tat.errors import InputError, Parameter
from data_tat.labels import LabeledEssays
from essay_tat.checkpoints.loading import Checkpoint, disambiguate_model_name
from essay_tat.checkpoints.manifest import CHECKPOINT_FILES
from essay_tat.checkpoints.saving import save_checkpoint
from essay_tat.distributed import run_on_main_process
from essay_tat.resources import GENERAL_MODEL
from essay_tat.training.cross_validation import cross_validate
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.final_model import fit_final_model
from essay_tat.training.recipes import Settings
from essay_tat.training.result_files import RESULT_FILES, save_results
from essay_tat.training.trainer_selection import select_trainer_class

__all__ = ["Settings", "crossval", "fit_checkpoint", "train"]

DEFAULT_SETTINGS = Settings()


def fit_checkpoint(essays: LabeledEssays, name: str, settings: Settings) -> Checkpoint:
    """Train a model in memory, without writing a checkpoint or resume files.

    Args:
        essays: The labeled essays, from `load_marks`.
        name: The name that the model's results carry.
        settings: The recipe and the run's other settings.

    Returns:
        The checkpoint. Its model's config has the verdict.

    Raises:
        InputError: If the essays or the settings cannot be trained on, or training diverged.
    """
    _validate_training_settings(settings)
    return fit_final_model(prepare_experiment(essays, settings), name)


def train(essays: LabeledEssays, output: str | Path, settings: Settings = DEFAULT_SETTINGS) -> dict[str, Any]:
    """Train a model and write its checkpoint. Repeating an interrupted call resumes it.

    Args:
        essays: The labeled essays, from `load_marks`.
        output: The checkpoint directory. Its name becomes the model's name.
        settings: The recipe and the run's other settings.

    Returns:
        The verdict: the model's agreement with held-out labels.

    Raises:
        InputError: If `output` cannot be written, the essays or the settings cannot be trained on, or training
            diverged.
    """
    output_directory = Path(output)
    run_on_main_process(lambda: check_output_directory(output_directory, CHECKPOINT_FILES, settings.overwrite))
    _validate_training_settings(settings)
    experiment = prepare_experiment(essays, settings, output_directory)
    checkpoint = fit_final_model(experiment, disambiguate_model_name(experiment.name))
    run_on_main_process(lambda: save_checkpoint(checkpoint, output_directory, settings.overwrite))
    experiment.resume_cache.delete_files()
    return checkpoint.model.config.verdict or {}


def crossval(
    essays: LabeledEssays, output: str | Path, settings: Settings = DEFAULT_SETTINGS, seeds: int = 1
) -> dict[str, Any]:
    """Evaluate a recipe on every fold, and write the results. Repeating an interrupted call resumes it.

    Args:
        essays: The labeled essays, from `load_marks`.
        output: The directory for predictions.csv and summary.json.
        settings: The recipe and the run's other settings.
        seeds: The number of repetitions, with consecutive seeds from `settings.seed`.

    Returns:
        The contents of summary.json.

    Raises:
        InputError: If `output` cannot be written, the essays or the settings cannot be trained on, or training
            diverged.
    """
    output_directory = Path(output)
    run_on_main_process(lambda: check_output_directory(output_directory, RESULT_FILES, settings.overwrite))
    experiment = prepare_experiment(essays, settings, output_directory)
    results = cross_validate(experiment, seeds)
    prior_fields = {"prior": experiment.prior and GENERAL_MODEL, "prior_note": experiment.prior_note}
    header = {"settings": experiment.recipe.get_effective_settings(), **prior_fields}
    summary = run_on_main_process(
        lambda: save_results(experiment.essays, results, header, output_directory, settings.overwrite)
    )
    experiment.resume_cache.delete_files()
    return summary


def _validate_training_settings(settings: Settings) -> None:
    """Reject settings that are valid for `crossval` but do not produce exactly one model."""
    if not select_trainer_class(settings.recipe).produces_model:
        raise InputError(t"This {Parameter('recipe')} is a baseline that has no checkpoint. Evaluate it with crossval.")
    if settings.folds and settings.fold is None:
        raise InputError(
            t"Training takes one of the folds in {Parameter('folds')}: choose it with {Parameter('fold')}."
        )
