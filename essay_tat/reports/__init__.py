"""Output formats, and self-contained HTML reports that make no network request."""

# These imports are lazy, because the other reports do not need torch.
lazy from essay_tat.reports.handouts import render_handouts
lazy from essay_tat.reports.scores import render_report

__all__ = ["render_handouts", "render_report"]
