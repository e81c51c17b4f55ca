"""Validity and fairness reports. `evaluate` scores labeled essays, and `assess` starts from existing scores."""

from essay_tat.evaluating.api import evaluate
from essay_tat.evaluating.assessment import Report, assess
from essay_tat.evaluating.report_io import save_report

__all__ = ["Report", "assess", "evaluate", "save_report"]
