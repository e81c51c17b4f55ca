"""Score essays on every trait of a rubric, and show why. The imports are lazy, so importing the package is fast."""

from essay_tat.version import __version__ as __version__
lazy from essay_tat.checkpoints.loading import load
lazy from essay_tat.checkpoints.saving import export
lazy from essay_tat.data_loading import load_marks
lazy from essay_tat.evaluating import evaluate
lazy from essay_tat.explaining import explain
lazy from essay_tat.feedback_generation.api import feedback
lazy from essay_tat.publishing.upload import push
lazy from essay_tat.selecting.api import select
lazy from essay_tat.training.api import crossval, train
lazy from essay_tat.training.recipes import Settings

__all__ = [
    "Settings",
    "crossval",
    "evaluate",
    "explain",
    "export",
    "feedback",
    "load",
    "load_marks",
    "push",
    "select",
    "train",
]
