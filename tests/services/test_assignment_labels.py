"""Requests for labels, refits, agreement, and changes to the rubric."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import tiny
import tiny_built_ins
from assignment_helpers import (
    CLASS_ROWS,
    RUBRIC,
    build_document,
    create_class,
    get_summary,
    import_files,
    label_essay,
    label_requested_essays,
    read_gradebook,
)

import essay_tat
from configuration_tat import ConfigError, Rubric, Total, Trait
from data_tat.errors import InputError
from essay_tat.services.assignments import fitting
from essay_tat.services.assignments.rubrics import (
    RUBRIC_PRESETS,
    TraitForm,
    build_rubric,
    describe_rubric,
    read_rubric_file,
)
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.errors import NotFoundError
from essay_tat.training.api import fit_checkpoint

ALL_COLUMNS = ("id", "essay", "Ideas", "Grammar")


def test_class_has_generals_scores_and_ranking_before_any_label(service):
    view = service.get_assignment(create_class(service, expected_length=60))
    visible_essays = sorted((essay for essay in view.essays if not essay.is_withheld), key=lambda essay: essay.rank)
    texts = {row["id"]: row["essay"] for row in CLASS_ROWS}
    records = essay_tat.load("general", expected_length=60)([texts[essay.source_id] for essay in visible_essays])
    assert [essay.general_scores for essay in visible_essays] == [record["scores"] for record in records]
    assert [list(essay.flags) for essay in visible_essays] == [record["flags"] for record in records]
    holistic_scores = [record["scores"]["holistic"]["raw"] for record in records]
    assert holistic_scores == sorted(holistic_scores, reverse=True)
    assert [essay.rank for essay in visible_essays] == list(range(1, 13))
    assert (view.job.state, len(view.requested_ids), view.agreement) == ("done", 6, None)
    assert not view.can_export_model and not any(essay.scores for essay in view.essays)


def test_requested_scores_are_withheld_everywhere_until_every_trait_is_labeled(service):
    assignment_id = create_class(service)
    *first_ids, essay_id, skipped_id = service.get_assignment(assignment_id).requested_ids
    for first_id in first_ids:
        label_essay(service, assignment_id, first_id)
    assert service.get_assignment(assignment_id).can_export_model
    service.edits.set_label(assignment_id, essay_id, "Ideas", 2)

    summary = get_summary(service, assignment_id, essay_id)
    assert summary == service.get_essay(assignment_id, essay_id).summary
    assert (summary.is_withheld, summary.rank, summary.general_scores) == (True, None, None)
    assert [(name, score.predicted) for name, score in summary.scores.items()] == [("Ideas", None)]
    row = next(row for row in read_gradebook(service, assignment_id) if row["id"] == summary.source_id)
    assert (row["Ideas_source"], row["Grammar_score"], row["Grammar_low"], row["rank"]) == ("teacher", "", "", "")
    assert "Not marked" in service.export_file(assignment_id, "report").content.decode()
    with pytest.raises(InputError, match="hidden"):
        service.explain_essay(assignment_id, essay_id)

    service.edits.set_label(assignment_id, essay_id, "Grammar", 3)
    service.edits.cancel_requests(assignment_id, [skipped_id])
    assert get_summary(service, assignment_id, essay_id).scores["Grammar"].predicted is not None
    assert get_summary(service, assignment_id, skipped_id).scores["Ideas"].source == "model"
    for _ in range(2):
        service.request_labels(assignment_id, 2)
        assert len(service.get_assignment(assignment_id).requested_ids) == 2


def test_agreement_compares_each_label_with_the_score_from_before_it(service, tmp_path):
    assignment_id = create_class(service)
    requested_ids, expected_predictions = service.get_assignment(assignment_id).requested_ids, {}
    for essay_id in requested_ids:
        if service.get_assignment(assignment_id).can_export_model:
            (path := tmp_path / "model.zip").write_bytes(service.export_file(assignment_id, "model").content)
            scores = essay_tat.load(path)(service.get_essay(assignment_id, essay_id).text)["scores"]
            expected_predictions[essay_id] = [scores[name]["score"] for name in RUBRIC.names]
        label_essay(service, assignment_id, essay_id)
    view, errors = service.get_assignment(assignment_id), []
    for essay_id, predictions in expected_predictions.items():
        scores = get_summary(service, assignment_id, essay_id).scores.values()
        assert [score.predicted for score in scores] == predictions
        errors += [abs(score.value - score.predicted) for score in scores]
    agreement = view.agreement
    assert (agreement.method, agreement.essay_count, agreement.label_count) == ("before_labeling", 3, 6)
    assert (agreement.exact_count, agreement.adjacent_count) == (errors.count(0), errors.count(0) + errors.count(1))
    assert "too few essays" in agreement.summary


def test_shown_scores_are_those_of_the_exported_model_and_of_tat_train(service, tmp_path, tat):
    rows = [row if index < 10 else row | {"Ideas": "", "Grammar": ""} for index, row in enumerate(CLASS_ROWS)]
    assignment_id = create_class(service, rows, ALL_COLUMNS)
    view, exported = service.get_assignment(assignment_id), service.export_file(assignment_id, "model")
    assert (view.requested_ids, view.agreement.method, view.agreement.essay_count) == ([], "cross_validation", 10)
    (path := tmp_path / exported.name).write_bytes(exported.content)
    assert path.name == "Year-8-Harbours-model.zip"
    texts = [row["essay"] for row in rows[10:]]
    essays = essay_tat.load_marks(tiny.write_csv(tmp_path / "marks.csv", rows), rubric=RUBRIC)
    trained_records = fit_checkpoint(essays, "trained", essay_tat.Settings()).create_pipeline()(texts)
    for essay, record, trained in zip(view.essays[10:], essay_tat.load(path)(texts), trained_records, strict=True):
        explained = service.explain_essay(assignment_id, essay.id)[0].record
        assert record["model"] == "Year 8: Harbours" and explained["scores"] == record["scores"]
        for name, entry in record["scores"].items():
            assert essay.scores[name].value == entry["score"]
            assert essay.scores[name].interval == (entry["low"], entry["high"])
            assert entry["raw"] == pytest.approx(trained["scores"][name]["raw"], abs=0.01)
    assert tat("score", tmp_path / "marks.csv", "--model", path, "--output", tmp_path / "scores.csv").status == 0


def test_exports_name_the_revision_of_the_current_fit(service, tmp_path):
    assignment_id = create_class(service, CLASS_ROWS[:10], ALL_COLUMNS)
    essay_id, revisions = service.get_assignment(assignment_id).essays[0].id, set()
    for label in (RUBRIC["Ideas"].min, RUBRIC["Ideas"].max):
        service.edits.set_label(assignment_id, essay_id, "Ideas", label)
        (path := tmp_path / "model.zip").write_bytes(service.export_file(assignment_id, "model").content)
        revisions.add(revision := essay_tat.load(path)("")["revision"])
        assert {row["revision"] for row in read_gradebook(service, assignment_id)} == {revision}
        assert f"revision is {revision}." in service.export_file(assignment_id, "report").content.decode()
        assert service.explain_essay(assignment_id, essay_id)[0].record["revision"] == revision
    assert len(revisions) == 2


def test_each_label_refits_the_class_and_no_refit_changes_a_label(service):
    assignment_id = create_class(service)
    view = label_requested_essays(service, assignment_id)
    unlabeled_ids = [essay.id for essay in view.essays if essay.scores["Ideas"].source == "model"]
    for essay_id in unlabeled_ids[:8]:
        service.edits.set_label(assignment_id, essay_id, "Ideas", 1)
    essays = {essay.id: essay for essay in service.get_assignment(assignment_id).essays}
    assert all(essays[essay_id].scores["Ideas"].value == 1 for essay_id in unlabeled_ids[:8])
    assert all(essays[essay_id].scores["Grammar"].source == "model" for essay_id in unlabeled_ids)
    total_before = sum(essay.scores["Ideas"].value for essay in view.essays if essay.id in unlabeled_ids[8:])
    assert sum(essays[essay_id].scores["Ideas"].value for essay_id in unlabeled_ids[8:]) < total_before
    service.edits.set_label(assignment_id, unlabeled_ids[0], "Ideas", None)
    assert get_summary(service, assignment_id, unlabeled_ids[0]).scores["Ideas"].source == "model"


def test_label_far_from_its_prediction_needs_a_look_until_it_is_reviewed(service):
    rows = tiny.generate_labeled_rows(40, seed=7)
    index = next(index for index, row in enumerate(rows) if row["Ideas"] == 5)
    rows[index] = rows[index] | {"Ideas": 1}
    assignment_id = create_class(service, rows, ALL_COLUMNS)
    essay = service.get_assignment(assignment_id).essays[index]
    assert "(you gave 1)" in essay.review_reasons["disagreement"]
    service.edits.set_reviewed(assignment_id, essay.id, True)
    assert get_summary(service, assignment_id, essay.id).review_reasons == {}


def test_trait_without_enough_labels_gets_no_score(service):
    view = service.get_assignment(create_class(service, columns=("id", "essay", "Ideas")))
    assert all(list(essay.scores) == ["Ideas"] for essay in view.essays)
    assert any("no scores for Grammar" in warning for warning in view.warnings)


def test_prior_is_set_aside_if_it_has_seen_an_unlabeled_essay(service):
    assignment_id = create_class(service, columns=ALL_COLUMNS)
    assert service.get_assignment(assignment_id).verdict["training"]["prior"] == "general"
    seen_text = tiny.generate_labeled_rows(1, tiny_built_ins.TRAINING_SEED)[0]["essay"]
    (essay_id,) = import_files(service, assignment_id, build_document("late.txt", seen_text))
    view = service.get_assignment(assignment_id)
    assert "prior" not in view.verdict["training"] and any("not used as the prior" in text for text in view.warnings)
    assert get_summary(service, assignment_id, essay_id).scores["Ideas"].source == "model"


def test_failed_fit_leaves_the_labels_visible_and_exportable(service, monkeypatch):
    assignment_id = create_class(service, columns=ALL_COLUMNS)
    monkeypatch.setattr(fitting, "fit_and_evaluate", lambda *_: 1 / 0)
    service.edits.set_label(assignment_id, service.get_assignment(assignment_id).essays[0].id, "Ideas", None)
    assert "could not learn" in service.get_assignment(assignment_id).warnings[0]
    scores = [row["Ideas_score"] for row in read_gradebook(service, assignment_id)]
    assert scores == ["", *(str(row["Ideas"]) for row in CLASS_ROWS[1:])]


def test_total_follows_the_teachers_parts(service):
    rubric = Rubric((Trait("Total", 2, 10), *RUBRIC.traits), Total("Total", {"Ideas": 1, "Grammar": 1}))
    assignment_id = create_class(service, rubric=rubric)
    view = label_requested_essays(service, assignment_id)
    essay = next(essay for essay in view.essays if essay.scores["Total"].source == "model")
    service.edits.set_label(assignment_id, essay.id, "Ideas", 5)
    scores = get_summary(service, assignment_id, essay.id).scores
    assert (scores["Total"].value, scores["Total"].source) == (5 + scores["Grammar"].value, "mixed")
    service.edits.set_label(assignment_id, essay.id, "Grammar", 4)
    assert get_summary(service, assignment_id, essay.id).scores["Total"].value == 9
    service.edits.set_label(assignment_id, essay.id, "Total", 7)
    summary = get_summary(service, assignment_id, essay.id)
    assert summary.scores["Total"].value == 7 and "add up to 9" in summary.review_reasons["total_mismatch"]


def test_invalid_label_is_refused(service):
    assignment_id, other_id = create_class(service, CLASS_ROWS[:2]), service.create_assignment("Other", RUBRIC)
    essay_id = service.get_assignment(assignment_id).essays[0].id
    for value in (0, 2.5, float("nan"), True, "B", "3/10"):
        with pytest.raises(InputError, match="Ideas"):
            service.edits.set_label(assignment_id, essay_id, "Ideas", value)
    with pytest.raises(ConfigError, match="no trait"):
        service.edits.set_label(assignment_id, essay_id, "Voice", 3)
    with pytest.raises(NotFoundError):
        service.edits.set_label(other_id, essay_id, "Ideas", 3)
    assert service.get_info(assignment_id).labeled_count == 0


def test_concurrent_services_lose_no_label(service, runtime):
    assignment_id = create_class(service)
    essay_ids = [essay.id for essay in service.get_assignment(assignment_id).essays]

    def label_trait(labeling_service, name):
        for essay_id, row in zip(essay_ids, CLASS_ROWS, strict=True):
            labeling_service.edits.set_label(assignment_id, essay_id, name, row[name])

    with AssignmentService.open(service.data_directory, runtime) as other_service, ThreadPoolExecutor() as pool:
        for future in [pool.submit(label_trait, service, "Ideas"), pool.submit(label_trait, other_service, "Grammar")]:
            future.result()
    for essay, row in zip(service.get_assignment(assignment_id).essays, CLASS_ROWS, strict=True):
        assert [(score.value, score.source) for score in essay.scores.values()] == [
            (row[name], "teacher") for name in RUBRIC.names
        ]


@pytest.mark.parametrize(
    "forms",
    [
        [TraitForm("Grammar")],
        [TraitForm("Grade", "F,D,C,B,A"), TraitForm("Grammar", "1-4")],
        [TraitForm("Grade", "F,D,C,C+,B,A"), TraitForm("Grammar")],
        [TraitForm("Grade", "1-10"), TraitForm("Grammar")],
    ],
)
def test_rubric_change_that_would_invalidate_a_label_is_refused(service, forms):
    rubric = build_rubric([TraitForm("Grade", "F,D,C,B,A"), TraitForm("Grammar")])
    assignment_id = create_class(service, [CLASS_ROWS[0] | {"Grade": "B", "Grammar": 5}], None, rubric)
    with pytest.raises(InputError, match=r"(Grade B|Grammar 5) for 000"):
        service.set_rubric(assignment_id, build_rubric(forms))
    assert service.get_info(assignment_id).rubric == rubric


def test_labels_follow_renamed_traits_onto_a_wider_scale(service):
    assignment_id = create_class(service, columns=ALL_COLUMNS)
    rubric = build_rubric([TraitForm("Grammar", "0-6"), TraitForm("Ideas"), TraitForm("Voice")])
    for _ in range(2):
        service.set_rubric(assignment_id, rubric, {"Ideas": "Grammar", "Grammar": "Ideas"})
    for essay, row in zip(service.get_assignment(assignment_id).essays, CLASS_ROWS, strict=True):
        assert (essay.scores["Grammar"].value, essay.scores["Ideas"].value) == (row["Ideas"], row["Grammar"])


def test_rubric_survives_the_form():
    file_rubric = read_rubric_file(build_document("rubric.yaml", tiny.RUBRIC))
    sparse_rubric = Rubric((Trait("Grade", 0, 10, levels={"Weak, so far": 2, "Strong": 9}),))
    for rubric in (*RUBRIC_PRESETS.values(), file_rubric, sparse_rubric):
        assert build_rubric(describe_rubric(rubric), rubric) == rubric
    total, ideas, grammar = describe_rubric(file_rubric)
    assert build_rubric([total, replace(ideas, scale="1-6"), grammar], file_rubric).total is None
    with pytest.raises(InputError, match="level '6'"):
        build_rubric([replace(ideas, level_descriptions={"6": "Superb."})])
