"""A quickly trained stand-in for `general`, and the patches that make the app's models tiny, in any process."""

from dataclasses import asdict

import tiny

import essay_tat
from essay_tat.checkpoints import encoders
from essay_tat.checkpoints.loading import read_built_in
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES
from essay_tat.checkpoints.saving import save_built_in
from essay_tat.feedback_generation.errors import detector
from essay_tat.resources import DEFAULT_ENCODER
from essay_tat.training.api import fit_checkpoint
from essay_tat.training.label_prior import LabelPrior
from essay_tat.training.recipes import Recipe

TRAINING_SEED = 1000  # `tiny.generate_labeled_rows` with this seed gives the essays that it has seen


def write_general(directory, encoder):
    """Write `directory`/general: a built-in model on the tiny `encoder`, with the traits of the real one."""
    rubric = read_built_in("general")[0].rubric
    rows = [
        {"essay": row["essay"], "holistic": (row["Ideas"] + row["Grammar"] + 1) // 2}
        | {name: row["Grammar" if name == "conventions" else "Ideas"] for name in rubric.names[1:]}
        for row in tiny.generate_labeled_rows(60, TRAINING_SEED)
    ]
    essays = essay_tat.load_marks(tiny.write_csv(directory / "general.csv", rows), rubric=rubric)
    checkpoint = fit_checkpoint(essays, "general", essay_tat.Settings(Recipe(epochs=0), encoder=str(encoder)))
    config = checkpoint.model.config
    config.reference_length, config.flags["topic"] = 50, None
    config.verdict |= {"label_prior": asdict(LabelPrior()), "warning": None}
    save_built_in(checkpoint, directory / "general")
    return directory / "general"


def redirect_models(monkeypatch, encoder, general_directory, tagger_directory):
    """Replace the pinned encoder, `general` and the error tagger with the tiny ones in these directories."""
    resolve_directory = encoders.resolve_model_directory
    monkeypatch.setattr(
        encoders,
        "resolve_model_directory",
        lambda name, *arguments: encoder if name == DEFAULT_ENCODER else resolve_directory(name, *arguments),
    )
    monkeypatch.setitem(BUILT_IN_DIRECTORIES, "general", general_directory)
    monkeypatch.setattr(detector, "TAGGER_DIRECTORY", tagger_directory)
