"""Combine labels and scores into what a class list shows. Every withheld score is removed here."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from configuration_tat import Trait
from data_tat.errors import Message
from data_tat.formatting import format_count
from essay_tat.flag_summary import FlagSummary
from essay_tat.formatting import format_trait_name
from essay_tat.resources import GENERAL_MODEL
from essay_tat.services.assignments.fitting import TOO_FEW_LABELS_MESSAGE
from essay_tat.services.assignments.records import Agreement, EssaySummary, FinalScore
from essay_tat.services.assignments.repository import AssignmentState, StoredEssay, compute_total
from essay_tat.trait_matching import HOLISTIC_TRAIT
from essays_tat import get_essay_error
from flags_tat import SENSITIVE_FLAG, get_flag_reason
from pipeline_tat import TraitScore

MAX_INTERVAL_FRACTION = 0.5  # of the scale, on average over the traits; a wider interval needs a look
# A label disagrees with its prediction if they differ by at least both of these.
MIN_DISAGREEMENT_STEPS, MIN_DISAGREEMENT_FRACTION = 2, 0.3
MIN_PREDICTED_ESSAYS, MIN_FIRM_AGREEMENT_ESSAYS = 5, 20


class ClassSummary:
    """The final scores, flags and ranks of an assignment's essays.

    Args:
        state: The assignment.

    Attributes:
        essays: Each essay's summary, by id, in import order.
    """

    def __init__(self, state: AssignmentState) -> None:
        self._state, self._flag_summary = state, FlagSummary()
        for essay in state.essays.values():
            if essay.analysis:
                self._flag_summary.add_record({**essay.analysis.record, "id": essay.source_id}, essay.text)
        # The intervals of a chosen model that does not fit the class have unknown coverage.
        self._has_intervals = not (state.row["model"] and self._flag_summary.mismatch_flags)
        self.essays = {essay.id: self._summarize_essay(essay) for essay in state.essays.values()}
        self._assign_ranks()

    def get_trait_scores(self, essay_id: int) -> dict[str, TraitScore]:
        """Return the essay's final scores in the form of a record's. A label is its own `raw` score."""
        model_scores, entries = self._state.get_model_scores(self._state.essays[essay_id]), {}
        for name, score in self.essays[essay_id].scores.items():
            raw_score = model_scores[name]["raw"] if score.source == "model" else score.value
            entries[name] = TraitScore(score=score.value, raw=raw_score)
            if score.interval:
                entries[name]["low"], entries[name]["high"] = score.interval
        return entries

    def collect_warnings(self) -> list[str]:
        """Return what the teacher should know about all the scores."""
        state, warnings = self._state, list(self._state.warnings)
        if state.row["model"]:
            warnings += self._flag_summary.mismatch_warnings
            if not state.model_config or state.model_config.rubric != state.rubric:
                warnings.append(f"The model {state.row['model']!r} is missing or has changed. Choose a model again.")
        elif state.essays and not state.warnings:
            fitted_names = state.fit.config["traits"] if state.fit else []
            if names := [format_trait_name(name) for name in state.rubric.names if name not in fitted_names]:
                subject = f" for {', '.join(names)}" if fitted_names else ""
                if all(essay.analysis for essay in state.essays.values()):
                    warnings.append(f"There are no scores{subject} yet. {TOO_FEW_LABELS_MESSAGE}")
            if length_warning := self._flag_summary.length_mismatch_warning:
                warnings.append(length_warning)
        warnings += state.fit.notes if state.fit else []
        if warning := (state.verdict or {}).get("warning"):
            warnings.append(warning)
        if count := sum(bool(essay.analysis and essay.analysis.is_retryable) for essay in state.essays.values()):
            warnings.append(f"There is no feedback on {format_count(count, 'essay')}, as a step failed. Try again.")
        return warnings

    def compute_agreement(self) -> Agreement | None:
        """Compare the labels with the predictions that preceded them, or else with cross-validated scores.

        The former are preferred, because a label that was given beside a visible score is anchored by it.
        Cross-validation is used only if few of the labeled essays were requested, as when labels come from a table.
        """
        state = self._state
        essays = [essay for essay in state.essays.values() if essay.labels and not state.is_withheld(essay)]
        is_before_labeling = (
            state.fit is None
            or 2 * sum(essay.request_index is not None for essay in essays) >= len(essays)
            or sum(bool(essay.predictions) for essay in essays) >= MIN_PREDICTED_ESSAYS
        )
        errors_by_essay = []  # in steps
        for essay in essays:
            scores, labels = essay.predictions if is_before_labeling else self._get_held_out(essay), essay.labels
            if names := [name for name in state.rubric.names if name in scores and name in labels]:
                errors_by_essay.append([_count_steps(state.rubric[name], scores[name], labels[name]) for name in names])
        if not (errors := [error for essay_errors in errors_by_essay for error in essay_errors]):
            return None
        essay_count, exact_count, adjacent_count = len(errors_by_essay), errors.count(0), sum(e <= 1 for e in errors)
        condition = "Before it saw them" if is_before_labeling else "With each essay left out of its training"
        summary = (
            f"{condition}, the model predicted {exact_count:,} of your {format_count(len(errors), 'mark')} exactly, "
            f"and {adjacent_count:,} within one step, on {format_count(essay_count, 'essay')}."
        )
        if not is_before_labeling:
            summary += " Any mark that you gave after seeing its score flatters it."
        if essay_count < MIN_FIRM_AGREEMENT_ESSAYS:
            summary += " That is too few essays for a firm figure."
        counts = essay_count, len(errors), exact_count, adjacent_count
        return Agreement("before_labeling" if is_before_labeling else "cross_validation", *counts, summary)

    def _get_held_out(self, essay: StoredEssay) -> dict[str, float]:
        return self._state.fit.held_out_scores.get(str(essay.id), {}) if self._state.fit else {}

    def _summarize_essay(self, essay: StoredEssay) -> EssaySummary:
        state, record = self._state, essay.analysis and essay.analysis.record
        is_withheld, scores = state.is_withheld(essay), self._merge_scores(essay)
        flags = {SENSITIVE_FLAG: get_flag_reason(SENSITIVE_FLAG)} if essay.sensitive_spans else {}
        flags |= self._flag_summary.get_essay_flags(record, essay.text) if record else {}
        error = essay.error or (record.get("error") if record else get_essay_error(essay.text))
        unrelated_spans = record.get("unrelated_passages", []) if record else []
        has_general_scores = state.row["model"] in (None, GENERAL_MODEL) and not is_withheld
        return EssaySummary(
            id=essay.id,
            source_id=essay.source_id,
            name=essay.name,
            draft_number=len(essay.draft_ids),
            is_superseded=essay.is_superseded,
            word_count=len(essay.text.split()),
            is_analyzed=record is not None,
            error=error,
            is_withheld=is_withheld,
            scores=scores,
            general_scores=record["scores"] if record and has_general_scores else None,
            rank=None,
            flags=flags,
            sensitive_passages=[essay.text[start:end] for start, end in essay.sensitive_spans],
            unrelated_passages=[essay.text[span["start"] : span["end"]] for span in unrelated_spans],
            review_reasons={} if essay.is_reviewed else self._find_review_reasons(essay, scores, flags, error),
            is_reviewed=bool(essay.is_reviewed),
        )

    def _merge_scores(self, essay: StoredEssay) -> dict[str, FinalScore]:
        state, rubric, scores = self._state, self._state.rubric, dict[str, FinalScore]()
        labels, is_withheld = state.get_labels(essay), state.is_withheld(essay)
        model_scores = {} if is_withheld else state.get_model_scores(essay)
        predictions = {} if is_withheld else self._get_held_out(essay) | essay.predictions
        if state.row["model"]:  # it was not fitted on these labels
            predictions = {name: entry["score"] for name, entry in model_scores.items()}
        for trait in rubric.traits:
            if trait.name in labels:
                value = _snap_to_scale(trait, labels[trait.name])
                scores[trait.name] = FinalScore(value, "teacher", predicted=predictions.get(trait.name))
            elif entry := model_scores.get(trait.name):
                interval = (entry["low"], entry["high"]) if "low" in entry and self._has_intervals else None
                scores[trait.name] = FinalScore(entry["score"], "model", interval)
        total = rubric.total
        if total and total.trait not in labels and labels.keys() & total.weights.keys():
            scores.pop(total.trait, None)  # the model's total ignores the teacher's parts
            if scores.keys() >= total.weights.keys():
                value = compute_total(rubric, {name: score.value for name, score in scores.items()})
                scores[total.trait] = FinalScore(_snap_to_scale(rubric[total.trait], value), "mixed")
        return {name: scores[name] for name in rubric.names if name in scores}

    def _find_review_reasons(
        self, essay: StoredEssay, scores: Mapping[str, FinalScore], flags: Mapping[str, str], error: str | None
    ) -> dict[str, str]:
        rubric, is_settled = self._state.rubric, self._state.is_labeled(essay) or essay.is_superseded
        reasons = {flag: reason for flag, reason in flags.items() if flag == SENSITIVE_FLAG or not is_settled}
        if error and not is_settled:
            reasons["error"] = Message(t"It was not scored. {error}")
        widths = [
            (score.interval[1] - score.interval[0]) / rubric[name].span
            for name, score in scores.items()
            if score.interval
        ]
        if widths and fmean(widths) > MAX_INTERVAL_FRACTION and not is_settled:
            reasons["wide_interval"] = "The model is unsure: its likely range covers more than half of the scale."
        if differences := [
            f"{format_trait_name(name)} {_format_value(rubric[name], score.predicted)} "
            f"(you gave {_format_value(rubric[name], score.value)})"
            for name, score in scores.items()
            if score.predicted is not None and _is_disagreement(rubric[name], score.predicted, score.value)
        ]:
            reasons["disagreement"] = f"The model expected {', '.join(differences)}. Your mark stands."
        if (total := rubric.total) and total.trait in essay.labels and scores.keys() >= total.weights.keys():
            parts_total = compute_total(rubric, {name: score.value for name, score in scores.items()})
            if _count_steps(rubric[total.trait], parts_total, essay.labels[total.trait]):
                reasons["total_mismatch"] = (
                    f"You gave {format_trait_name(total.trait)} {essay.labels[total.trait]:g}, "
                    f"but its parts add up to {parts_total:g}."
                )
        return reasons

    def _assign_ranks(self) -> None:
        """Rank the visible latest drafts. A withheld essay takes no rank, as the gap would reveal it."""
        rubric = self._state.rubric
        summaries = [summary for summary in self.essays.values() if not (summary.is_superseded or summary.is_withheld)]
        has_rubric_scores = all(summary.scores for summary in summaries if summary.general_scores)
        sort_keys: dict[int, tuple[float, float]] = {}
        for summary in summaries:
            general_score = summary.general_scores[HOLISTIC_TRAIT]["raw"] if summary.general_scores else 0
            if has_rubric_scores and summary.scores:
                entries = self.get_trait_scores(summary.id).items()
                mean = fmean((entry["raw"] - rubric[name].min) / rubric[name].span for name, entry in entries)
                sort_keys[summary.id] = mean, general_score
            elif summary.general_scores:
                sort_keys[summary.id] = general_score, 0
        for rank, essay_id in enumerate(sorted(sort_keys, key=sort_keys.__getitem__, reverse=True), 1):
            self.essays[essay_id] = replace(self.essays[essay_id], rank=rank)


def _count_steps(trait: Trait, first_value: float, second_value: float) -> int:
    return round(abs(first_value - second_value) / trait.step)


def _snap_to_scale(trait: Trait, value: float) -> float:
    """Return a valid `value` as the model would give it: as an int if it is whole."""
    return trait.get_score(_count_steps(trait, value, trait.min))


def _is_disagreement(trait: Trait, score: float, label: float) -> bool:
    return _count_steps(trait, score, label) >= max(
        MIN_DISAGREEMENT_STEPS, MIN_DISAGREEMENT_FRACTION * trait.step_count
    )


def _format_value(trait: Trait, value: float) -> str:
    return trait.get_level_name(value) or f"{value:g}"
