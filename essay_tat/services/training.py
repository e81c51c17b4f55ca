"""Training jobs: build the settings, train or cross-validate, and prepare the model for upload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from data_tat.atomic_io import check_output_directory
from data_tat.labels import LabeledEssays
from essay_tat.checkpoints.manifest import CHECKPOINT_FILES
from essay_tat.publishing.upload import reserve_repository
from essay_tat.training.api import crossval, train
from essay_tat.training.preprocessing import preprocess_essays
from essay_tat.training.recipes import RECIPES, Recipe, Settings


def build_settings(options: Mapping[str, Any]) -> Settings:
    """Build training settings from an interface's flat options.

    Args:
        options: Values by field name of `Settings` or `Recipe`. "recipe" is a key of `RECIPES`, whose fields the
            other options override. Values that are None, and unknown keys, are ignored.

    Returns:
        The settings, with defaults for everything not given.

    Raises:
        InputError: If the recipe's fields are invalid or inconsistent.
    """

    def select_options(settings_class: type) -> dict[str, Any]:
        return {field.name: value for field in fields(settings_class) if (value := options.get(field.name)) is not None}

    recipe = replace(RECIPES[options.get("recipe") or "fast"], **select_options(Recipe))
    settings_options = select_options(Settings)
    settings_options["recipe"] = recipe
    return Settings(**settings_options)


def is_model_usable(verdict: Mapping[str, Any]) -> bool:
    """Return whether an interface may suggest scoring with a model: false if `verdict` rejects every trait."""
    return any(trait["finding"] != "nothing" for trait in verdict["traits"].values())


@dataclass
class TrainingJob:
    """A training or cross-validation run, and the directory that it writes.

    Attributes:
        essays: The labeled essays, from `load_marks`.
        settings: The recipe and the run's other settings.
        output_directory: Receives the checkpoint or the cross-validation results. Its name is the model's name.
    """

    essays: LabeledEssays
    settings: Settings
    output_directory: Path

    def collect_notes(self) -> Sequence[str]:
        """Return the notes on the data to show before training, including those of the recipe's preprocessing.

        Returns:
            The notes. Each may be a `Message`, which the interface renders.
        """
        return (preprocess_essays(self.essays) if self.settings.recipe.prepare else self.essays).notes

    def prepare_upload(self, repo: str, public: bool) -> str:
        """Check before training that the model can be saved and then pushed, creating the repository if needed.

        Args:
            repo: The Hub repository, with or without its namespace.
            public: Whether the repository is to be public.

        Returns:
            The repository's full id.

        Raises:
            InputError: If the output directory is not usable, or the token may not write to the repository.
        """
        check_output_directory(self.output_directory, CHECKPOINT_FILES, self.settings.overwrite)
        return reserve_repository(repo, public)

    def train(self) -> dict[str, Any]:
        """Train a model and write its checkpoint.

        Returns:
            The verdict: the model's agreement with held-out labels.

        Raises:
            InputError: If the data, the settings or the output directory are not usable.
        """
        return train(self.essays, self.output_directory, self.settings)

    def cross_validate(self, seed_count: int = 1) -> dict[str, Any]:
        """Cross-validate the recipe and write its predictions and summary.

        Args:
            seed_count: The number of repetitions, with consecutive seeds.

        Returns:
            The summary, as written to summary.json.

        Raises:
            InputError: If the data, the settings or the output directory are not usable.
        """
        return crossval(self.essays, self.output_directory, self.settings, seed_count)
