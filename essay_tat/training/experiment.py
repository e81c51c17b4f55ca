"""Prepare a run: validate its inputs, read its folds, load the encoder's files, and perturb some essays."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from accelerate.tracking import get_available_trackers

from data_tat.errors import InputError, Parameter
from data_tat.formatting import format_count
from data_tat.labels import LabeledEssays, compute_fingerprint
from data_tat.splits import (
    IndexArray,
    Split,
    assign_folds,
    compute_group_ids,
    make_kfold_splits,
    read_folds,
    select_fold,
)
from essay_tat.devices import resolve_device
from essay_tat.distributed import get_distributed_state, require_same_across_processes
from essay_tat.training.augmentation import MAX_SOURCE_ESSAYS, PerturbedExamples, sample_perturbed_examples
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.preprocessing import make_stratified_split, preprocess_essays, select_long_essays
from essay_tat.training.pretrained_encoder import PretrainedEncoder, compute_encoder_digest
from essay_tat.training.prior import Prior, compute_adaptation_fraction, load_compatible_prior
from essay_tat.training.recipes import Recipe, Settings
from essay_tat.training.resume import ResumeCache
from essay_tat.training.trainer import Trainer
from essay_tat.training.trainer_selection import select_trainer_class
from essay_tat.version import __version__

MIN_LABELS_PER_TRAIT = 3
MIN_LABELS_FOR_SLOW_RECIPES = 10  # fine-tuning and the baselines need separate training and validation sets
MAX_UNLABELED_ESSAYS = 200  # enough to estimate the class's mean and variance, and each one must be encoded


@dataclass(frozen=True)
class Experiment:
    """The validated inputs of a run, from `prepare_experiment`.

    Attributes:
        name: The name of the output directory, or "model" if there is none.
        essays: The essays, after any preprocessing.
        group_ids: An id for each essay, of shape (essays,). Essays that share one are never in different subsets.
        predefined_splits: The splits from `settings.folds` by fold number, or None to generate splits.
        perturbed_examples: The perturbed examples that all fits share.
        settings: The settings as given.
        recipe: `settings.recipe`, with `settings.encoder` applied.
        trainer_class: The trainer that implements `recipe`.
        encoder: The pretrained encoder, or None if the trainer does not use one.
        prior: The head that closed-form fits start from, or None.
        prior_note: Why the prior was set aside although the recipe could use it, or None.
        device: This process's device.
        resume_cache: Where partial results are saved.
    """

    name: str
    essays: LabeledEssays
    group_ids: IndexArray
    predefined_splits: dict[int, Split] | None
    perturbed_examples: PerturbedExamples
    settings: Settings
    recipe: Recipe
    trainer_class: type[Trainer]
    encoder: PretrainedEncoder | None
    prior: Prior | None
    prior_note: str | None
    device: torch.device
    resume_cache: ResumeCache

    @property
    def requires_validation(self) -> bool:
        """Whether every split needs dev essays."""
        return self.trainer_class.requires_validation(self.recipe)

    def make_splits(self, seed: int) -> dict[int, Split]:
        """Return the predefined splits, or else the recipe's own for `seed`, by fold number."""
        if self.predefined_splits is not None:
            return {fold: self._adapt_predefined_split(split, seed) for fold, split in self.predefined_splits.items()}
        if self.recipe.prepare:
            return {0: make_stratified_split(self.essays, self.group_ids, seed)}
        return make_kfold_splits(assign_folds(self.group_ids, seed), include_dev=self.requires_validation)

    def _adapt_predefined_split(self, split: Split, seed: int) -> Split:
        """Apply the recipe's length filter to the training set, and take missing dev essays from it."""
        train, dev = split.train, split.dev
        if self.recipe.prepare:
            train = np.intersect1d(train, select_long_essays(self.essays))
        if self.requires_validation and not len(dev):
            is_dev = assign_folds(self.group_ids[train], seed) == 0
            train, dev = train[~is_dev], train[is_dev]
        return Split(train, dev, split.test)

    def create_feature_cache(self) -> FeatureCache:
        """Return an empty cache for the essays and the perturbed examples. Use it in a `with` statement."""
        directory = Path(self.settings.cache) if self.settings.cache else None
        texts = [*self.essays.texts, *self.essays.unlabeled_texts, *self.perturbed_examples.texts]
        return FeatureCache(texts, self.encoder, self.device, directory)


def prepare_experiment(essays: LabeledEssays, settings: Settings, output_directory: Path | None = None) -> Experiment:
    """Validate and prepare a run, so that invalid input is rejected before any slow work.

    Args:
        essays: The labeled essays.
        settings: The run's settings.
        output_directory: The run's output directory. If given, the run can be resumed from a directory beside it.

    Returns:
        The experiment.

    Raises:
        InputError: If the essays cannot be trained on or split, a setting is invalid, the encoder cannot be loaded,
            or the processes of a distributed run have different inputs.
    """
    recipe = replace(settings.recipe, encoder=settings.encoder or settings.recipe.encoder)
    trainer_class = select_trainer_class(recipe)
    # Predefined folds keep their own test essays and labels, so that recipes can be compared on them.
    if recipe.prepare and not settings.folds:
        essays = preprocess_essays(essays)
    all_texts = [*essays.texts, *essays.unlabeled_texts]
    essays = limit_unlabeled_essays(essays, recipe)
    _validate_label_counts(essays, recipe)
    _validate_settings(settings, trainer_class, output_directory)
    group_ids = compute_group_ids(essays)
    predefined_splits = _read_predefined_splits(essays, group_ids, settings)
    _validate_groups(group_ids, has_predefined_splits=predefined_splits is not None)

    device = resolve_device(settings.device)
    encoder, prior, prior_note = None, None, None
    if trainer_class.produces_model:
        encoder = PretrainedEncoder.from_recipe(recipe, essays.rubric, settings.precision)
        _require_same_encoder_across_processes(encoder, device)
        prior = load_compatible_prior(recipe, encoder.config)
        prior, prior_note = exclude_leaking_prior(prior, map(compute_fingerprint, all_texts))
    prior_suffices = prior and not (recipe.requires_finetuning or compute_adaptation_fraction(len(essays.ids)))
    max_source_count = MAX_SOURCE_ESSAYS if recipe.counter_examples and not prior_suffices else 0
    perturbed_examples = sample_perturbed_examples(essays, settings.seed, max_source_count)

    data_key = _build_data_key(essays, perturbed_examples, group_ids, predefined_splits)
    portable_recipe = replace(recipe, encoder="")  # the encoder's path may differ between machines
    require_same_across_processes((data_key, portable_recipe, settings.seed), "essays, marks and settings")
    resume_cache = ResumeCache()
    if output_directory is not None:
        encoder_key = None if encoder is None else encoder.get_modification_time()
        resume_cache = ResumeCache.from_inputs(
            output_directory, __version__, data_key, recipe, settings.precision, encoder_key
        )
    return Experiment(
        name="model" if output_directory is None else output_directory.resolve().name,
        essays=essays,
        group_ids=group_ids,
        predefined_splits=predefined_splits,
        perturbed_examples=perturbed_examples,
        settings=settings,
        recipe=recipe,
        trainer_class=trainer_class,
        encoder=encoder,
        prior=prior,
        prior_note=prior_note,
        device=device,
        resume_cache=resume_cache,
    )


def exclude_leaking_prior(prior: Prior | None, fingerprints: Iterable[str]) -> tuple[Prior | None, str | None]:
    """Set the prior aside if it was fitted on any essay of the class, which could inflate every figure.

    Args:
        prior: A prior that suits the recipe, or None.
        fingerprints: `compute_fingerprint` of each essay, labeled or not.

    Returns:
        `prior` and None, or else None and a note that says why.
    """
    if prior is None or not (seen_count := sum(fingerprint in prior.fingerprints for fingerprint in fingerprints)):
        return prior, None
    return None, (
        f"The built-in model general was fitted on {seen_count:,} of these essays, so it was not used as the "
        "prior: the figures could be too high."
    )


def limit_unlabeled_essays(essays: LabeledEssays, recipe: Recipe) -> LabeledEssays:
    """Keep an evenly spaced sample of the unlabeled essays, or none if the recipe has no use for them."""
    stride = math.ceil(len(essays.unlabeled_texts) / MAX_UNLABELED_ESSAYS) or 1
    return replace(essays, unlabeled_texts=essays.unlabeled_texts[::stride] if recipe.closed_form else [])


def _validate_label_counts(essays: LabeledEssays, recipe: Recipe) -> None:
    is_closed_form = recipe.closed_form and not recipe.requires_finetuning
    min_count = MIN_LABELS_PER_TRAIT if is_closed_form else MIN_LABELS_FOR_SLOW_RECIPES
    for name, label_count in zip(essays.rubric.names, (~np.isnan(essays.labels)).sum(0), strict=True):
        if label_count < min_count:
            raise InputError(
                f"{name!r} has {format_count(label_count, 'mark')}, and this recipe needs at least {min_count}."
            )


def _validate_settings(settings: Settings, trainer_class: type[Trainer], output_directory: Path | None) -> None:
    if settings.fold is not None and settings.folds is None:
        raise InputError(t"{Parameter('fold')} picks one of the folds in {Parameter('folds')}, so give that too.")
    if (
        output_directory
        and settings.cache
        and Path(settings.cache).resolve().is_relative_to(output_directory.resolve())
    ):
        raise InputError(t"{Parameter('cache')} must be outside the {Parameter('output')} folder.")
    if settings.log_with and not trainer_class.supports_trackers:
        raise InputError(
            t"{Parameter('log_with')} logs only fine-tuning. Add {Parameter('tuning', 'lora')} or "
            t"{Parameter('tuning', 'full')}, or use a paper's recipe."
        )
    installed_trackers = [str(tracker) for tracker in get_available_trackers()]
    for tracker in settings.log_with:
        if isinstance(tracker, str) and tracker not in installed_trackers:
            raise InputError(
                f"The tracker {tracker!r} is not installed. Those installed: {', '.join(installed_trackers) or 'none'}."
            )


def _read_predefined_splits(
    essays: LabeledEssays, group_ids: IndexArray, settings: Settings
) -> dict[int, Split] | None:
    if not settings.folds:
        return None
    splits = read_folds(settings.folds, essays.ids, group_ids)
    return splits if settings.fold is None else {settings.fold: select_fold(splits, settings.fold)}


def _validate_groups(group_ids: IndexArray, has_predefined_splits: bool) -> None:
    assign_folds(group_ids, seed=0)  # raises if there are too few groups
    largest_group_size = np.bincount(group_ids).max()
    if not has_predefined_splits and 2 * largest_group_size > len(group_ids):
        raise InputError(
            t"{largest_group_size:,} of the {len(group_ids):,} essays are copies or share a value in "
            t"{Parameter('groups')}, so they cannot be split for a fair test. Name a column such as the student."
        )


def _require_same_encoder_across_processes(encoder: PretrainedEncoder, device: torch.device) -> None:
    if get_distributed_state() is None:  # avoids loading and hashing the weights
        return
    encoder_digest = compute_encoder_digest(encoder.create_model().to(device))
    tokenizer_json = encoder.tokenizer.backend_tokenizer.to_str()
    require_same_across_processes((encoder_digest, tokenizer_json), "encoder and precision")


def _build_data_key(
    essays: LabeledEssays,
    perturbed_examples: PerturbedExamples,
    group_ids: IndexArray,
    predefined_splits: dict[int, Split] | None,
) -> tuple[object, ...]:
    """Return a value whose `repr` identifies the run's data. It uses lists, because NumPy abbreviates long arrays."""
    split_indices = {
        fold: [indices.tolist() for indices in astuple(split)] for fold, split in (predefined_splits or {}).items()
    }
    return (
        essays.texts,
        essays.unlabeled_texts,
        essays.targets.tolist(),
        essays.labels.tolist(),
        essays.rubric,
        essays.prompts,
        perturbed_examples.texts,
        group_ids.tolist(),
        split_indices,
    )
