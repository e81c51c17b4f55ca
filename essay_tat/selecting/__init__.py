"""Choose the essays of a class that are most worth labeling."""

from essay_tat.selecting.quantiles import select_indices
lazy from essay_tat.selecting.api import select

__all__ = ["select", "select_indices"]
