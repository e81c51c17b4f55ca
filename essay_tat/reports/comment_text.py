"""Comments and revisions as plain text, for a gradebook's cell and a terminal."""

import textwrap

from essay_tat.feedback_records import CommentRecord, Feedback, Revision
from essay_tat.formatting import format_count, format_trait_name

COMMENT_KIND_NAMES = {"strength": "Strength", "next_step": "Next step"}
MAX_QUOTATION_CHARACTERS = 300


def format_quotation(text: str, comment: CommentRecord) -> str:
    """Return the passage of the essay `text` that `comment` is about, on one line, or "" for the whole essay."""
    passage = textwrap.shorten(text[comment["start"] : comment["end"]], MAX_QUOTATION_CHARACTERS, placeholder=" …")
    return f"“{passage}”" if passage else ""


def format_revision(revision: Revision) -> str:
    """Return the counts of changes, fixed errors and new errors, and the scores that moved."""
    moves = [
        f"{format_trait_name(name)} from {change['previous']:g} to {change['current']:g}"
        for name, change in revision["score_changes"].items()
        if change["previous"] != change["current"]
    ]
    return (
        f"Since the previous draft: {format_count(len(revision['changes']), 'change')}, "
        f"{format_count(len(revision['fixed_errors']), 'error')} fixed, {len(revision['new_errors']):,} new. "
        + (f"Scores moved: {', '.join(moves)}." if moves else "No score moved.")
    )


def format_comments(text: str, feedback: Feedback) -> str:
    """Return one line for each comment on the essay `text`, with its quotation, and one for any revision."""
    lines = [
        f"{COMMENT_KIND_NAMES[comment['kind']]}: {comment['text']} {format_quotation(text, comment)}".rstrip()
        for comment in feedback["comments"]
    ]
    return "\n".join([*lines, format_revision(feedback["revision"])] if "revision" in feedback else lines)
