"""Compare cross-validation runs, with significance tests of their differences."""

from essay_tat.comparing.api import compare
from essay_tat.comparing.comparison import Comparison

__all__ = ["Comparison", "compare"]
