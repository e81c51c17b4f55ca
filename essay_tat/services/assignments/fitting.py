"""Refit an assignment's model from its stored features, with the estimator and the evaluation of `tat train`.

Only mean states are stored, so attention stays uniform and there are no perturbed essays. With the prior and up to
`MIN_ADAPTATION_LABELS` labels, `tat train` uses neither.
"""

import copy
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from typing import cast

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from configuration_tat import Rubric, TATConfig
from data_tat.errors import InputError, Message
from data_tat.labeled_rows import is_placeholder
from data_tat.labels import LabeledEssays
from data_tat.splits import FOLD_COUNT, MIN_GROUP_COUNT, compute_group_ids
from essay_tat.checkpoints.loading import Checkpoint, build_sanitized_config, disambiguate_model_name
from essay_tat.distributed import compute_digest
from essay_tat.progress import create_progress_bar
from essay_tat.services.assignments.analysis import decode_features
from essay_tat.services.assignments.repository import AssignmentRepository, AssignmentState, StoredEssay, StoredFit
from essay_tat.services.assignments.rubrics import select_traits
from essay_tat.training.augmentation import sample_perturbed_examples
from essay_tat.training.base_head_trainer import HeadPredictor
from essay_tat.training.experiment import (
    MIN_LABELS_PER_TRAIT,
    Experiment,
    exclude_leaking_prior,
    limit_unlabeled_essays,
)
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.final_model import fit_and_evaluate
from essay_tat.training.head_trainer import HeadTrainer
from essay_tat.training.outlier_detection import adapt_prose_gate, fit_flag_thresholds
from essay_tat.training.prior import Prior
from essay_tat.training.recipes import Recipe, Settings
from essay_tat.training.resume import ResumeCache
from essays_tat import normalize_text
from records_tat import build_trait_scores

CPU = torch.device("cpu")
TOO_FEW_LABELS_MESSAGE = f"The model needs your marks on {MIN_LABELS_PER_TRAIT} different essays."
logger = logging.getLogger(__name__)


class StoredFeatures(FeatureCache):
    """The mean states and length features of analyzed essays. It has no encoder and no token-level states.

    Args:
        essays: The essays. Those without features are left out.
    """

    def __init__(self, essays: Sequence[StoredEssay]) -> None:
        super().__init__((), None, CPU, None)
        self._features = {
            essay.text: decode_features(essay.analysis.features)
            for essay in essays
            if essay.analysis and essay.analysis.features
        }

    @property
    def hidden_size(self) -> int:
        """See `FeatureCache.hidden_size`."""
        return len(next(iter(self._features.values()))[0])

    def get_mean_states(self, texts: Sequence[str]) -> Tensor:
        """See `FeatureCache.get_mean_states`."""
        return torch.stack([self._features[text][0] for text in texts]) if texts else torch.empty(0, self.hidden_size)

    def get_length_features(self, texts: Sequence[str]) -> Tensor:
        """See `FeatureCache.get_length_features`."""
        return torch.stack([self._features[text][1] for text in texts])


class ModelFitter:
    """Keeps each assignment's fit up to date. A fit is a cache, so saving a label never waits for one.

    Args:
        repository: The assignments.
    """

    def __init__(self, repository: AssignmentRepository) -> None:
        self._repository, self._runtime = repository, repository.models.runtime
        self._lock = Lock()  # so that concurrent requests share one fit

    def load_fitted_state(self, assignment_id: str) -> AssignmentState:
        """Load an assignment, and refit first if its labels or its essays have changed.

        While essays are being analyzed, only a change to the labels of an existing fit causes a refit.

        Returns:
            The state. If the fit fails, it has no fit and says why, so that the labels can still be seen and exported.

        Raises:
            NotFoundError: If there is no `assignment_id`.
        """
        if not _is_fit_stale(state := self._repository.load_state(assignment_id)):
            return state
        with self._lock:
            if _is_fit_stale(state := self._repository.load_state(assignment_id)):
                try:
                    self._replace_fit(state, _fit_model(state, self._runtime.prior))
                except Exception as error:
                    logger.exception("Fitting the model of assignment %s failed.", assignment_id)
                    state.fit = None
                    state.warnings.append(Message(t"The model could not learn from your marks. {error}"))
        return state

    def _replace_fit(self, state: AssignmentState, fit: StoredFit | None) -> None:
        if fit is None and state.fit is None:
            return
        state.fit, assignment_id = fit, state.row["id"]
        with self._repository.database.begin_write() as transaction:
            transaction.delete_rows("fits", assignment_id=assignment_id)
            # Meanwhile an essay may have been deleted, with all that derives from it, or the rubric replaced.
            essay_ids = {row["id"] for row in transaction.select_rows("essays", "id", assignment_id=assignment_id)}
            assignment = transaction.select_row("assignments", "rubric", id=assignment_id)
            if fit and essay_ids >= state.essays.keys() and assignment == {"rubric": state.row["rubric"]}:
                transaction.insert_row("fits", assignment_id=assignment_id, **vars(fit))

    def build_checkpoint(self, state: AssignmentState, fit_flags: bool = False) -> Checkpoint:
        """Return the fitted model over the encoder of `general`, named after the assignment.

        Args:
            state: A state from `load_fitted_state`.
            fit_flags: Whether to fit the thresholds with which the model flags the essays of another class.

        Raises:
            InputError: If the assignment has no fit, or the encoder cannot be loaded.
        """
        if state.fit is None:
            raise InputError(t"{state.row['name']!r} has no model of its own yet. {TOO_FEW_LABELS_MESSAGE}")
        config = build_sanitized_config(state.fit.config)
        config.model_name = disambiguate_model_name(state.row["name"])
        checkpoint = self._runtime.derive_checkpoint(config, safetensors.torch.load(state.fit.head))
        essays = _select_class(state)
        if fit_flags:
            texts = [normalize_text(checkpoint.tokenizer, essay.text) for essay in essays]
            config.flags = fit_flag_thresholds(texts, np.arange(len(texts)) % FOLD_COUNT)
        fingerprints = set(_list_fingerprints([essay for essay in essays if essay.labels]))
        if "prior" in state.fit.config["verdict"]["training"]:
            fingerprints |= self._runtime.prior.fingerprints
        return replace(checkpoint, fingerprints=frozenset(fingerprints))

    def compute_revision(self, state: AssignmentState) -> str:
        """Return the revision of `build_checkpoint(state)`, or "" if that fails, which must not prevent an export."""
        try:
            return self.build_checkpoint(state).model.compute_revision()
        except InputError:
            return ""


def _list_encoded_essays(state: AssignmentState) -> list[StoredEssay]:
    return [essay for essay in state.essays.values() if essay.analysis and essay.analysis.features]


def _list_fingerprints(essays: Sequence[StoredEssay]) -> list[str]:
    return [essay.analysis.fingerprint for essay in essays if essay.analysis]


def _select_class(state: AssignmentState) -> list[StoredEssay]:
    """Return the essays to fit on: the labeled ones, and the latest drafts, without notes such as "absent"."""
    return [
        essay
        for essay in _list_encoded_essays(state)
        if (essay.labels or not essay.is_superseded) and not is_placeholder(essay.text)
    ]


def _compute_keys(state: AssignmentState) -> tuple[str, str]:
    """Return `StoredFit.labels_key` and `StoredFit.class_key`."""
    labels = [(essay.id, sorted(essay.labels.items())) for essay in state.essays.values() if essay.labels]
    essays = [(essay.draft_ids, essay.is_superseded) for essay in _list_encoded_essays(state)]
    return compute_digest(state.row["rubric"], labels), compute_digest(essays)


def _is_fit_stale(state: AssignmentState) -> bool:
    is_analyzing = state.row["job_state"] in ("running", "done") and not all(
        essay.analysis for essay in state.essays.values()
    )
    if state.fit is None:
        has_labels = sum(bool(essay.labels) for essay in state.essays.values()) >= MIN_LABELS_PER_TRAIT
        return state.row["model"] is None and has_labels and not is_analyzing
    labels_key, class_key = _compute_keys(state)
    return labels_key != state.fit.labels_key or (class_key != state.fit.class_key and not is_analyzing)


def _fit_model(state: AssignmentState, general: Prior) -> StoredFit | None:
    """Fit the traits that have enough labels, and score the class. Return None if no trait has."""
    class_essays, encoded_essays = _select_class(state), _list_encoded_essays(state)
    label_counts = Counter(name for essay in class_essays for name in state.get_labels(essay))
    if not (names := [name for name in state.rubric.names if label_counts[name] >= MIN_LABELS_PER_TRAIT]):
        return None
    rubric = select_traits(state.rubric, names)
    labeled_essays = [essay for essay in class_essays if state.get_labels(essay).keys() & names]
    recipe = Recipe(epochs=0, pooling=general.config.pooling)
    essays = limit_unlabeled_essays(_build_labeled_essays(state, rubric, labeled_essays, class_essays), recipe)
    if len(set(group_ids := compute_group_ids(essays, _list_fingerprints(labeled_essays)))) < MIN_GROUP_COUNT:
        return None
    prior, prior_note = exclude_leaking_prior(general, _list_fingerprints(encoded_essays))
    experiment = Experiment(
        name=state.row["name"],
        essays=essays,
        group_ids=group_ids,
        predefined_splits=None,
        perturbed_examples=sample_perturbed_examples(essays, 0, 0),
        settings=Settings(recipe),
        recipe=recipe,
        trainer_class=HeadTrainer,
        encoder=None,
        prior=prior,
        prior_note=prior_note,
        device=CPU,
        resume_cache=ResumeCache(),
    )
    features, texts = StoredFeatures(encoded_essays), [essay.text for essay in encoded_essays]
    fit = fit_and_evaluate(experiment, features, create_progress_bar(None, "Fitting", disable=True))
    head, mean_states = cast(HeadPredictor, fit.predictor).head, features.get_mean_states(texts)
    if prior is None:  # the gate was fitted on no label, and without perturbed essays no other can be fitted
        adapt_prose_gate(head, general.head["gate"][0], general.head["gate_bias"].item(), mean_states.double().numpy())

    config = derive_config(general.config, rubric)
    config.update(fit.config_fields)
    with torch.no_grad():  # with uniform attention, an essay's mean state stands for its tokens
        terms = head(mean_states[:, None], features.get_length_features(texts))
    if not terms.scores.isfinite().all():
        raise InputError("Its scores are not numbers.")
    rows = zip(encoded_essays, terms.scores.tolist(), terms.prose_gate[:, 0].tolist(), strict=True)
    return StoredFit(
        state.analysis_key or "",
        *_compute_keys(state),
        config=config.to_dict(),
        scores={str(essay.id): build_trait_scores(config, raw_scores, gate) for essay, raw_scores, gate in rows},
        held_out_scores={
            str(labeled_essays[index].id): dict(zip(names, scores, strict=True))
            for result in fit.results
            for index, scores in zip(result.test_indices, result.scores.tolist(), strict=True)
        },
        notes=[prior_note] if prior_note else [],
        head=safetensors.torch.save(head.state_dict()),
    )


def _build_labeled_essays(
    state: AssignmentState, rubric: Rubric, essays: Sequence[StoredEssay], class_essays: Sequence[StoredEssay]
) -> LabeledEssays:
    labels = np.array([[state.get_labels(essay).get(name, np.nan) for name in rubric.names] for essay in essays])
    labeled_ids, prompts = {essay.id for essay in essays}, [essay.prompt for essay in essays]
    return LabeledEssays(
        rubric,
        ids=[str(essay.id) for essay in essays],
        texts=[essay.text for essay in essays],
        labels=labels,
        targets=labels,
        raters=np.full((2, *labels.shape), np.nan),
        groups={
            "first draft": [str(essay.draft_ids[0]) for essay in essays],
            "group": [essay.group_key for essay in essays],
        },
        prompts=prompts if any(prompts) else None,
        unlabeled_texts=[essay.text for essay in class_essays if essay.id not in labeled_ids],
    )


def derive_config(general_config: TATConfig, rubric: Rubric) -> TATConfig:
    """Return the config of an unevaluated model of one assignment on `rubric`, which reads essays as `general` does."""
    config = copy.deepcopy(general_config)
    config.update(rubric.to_config() | dict.fromkeys(("reference_length", "margins", "flags", "verdict")))
    config.model_name = config.description = ""
    return config
