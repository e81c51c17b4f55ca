"""Error detection by token on JFLEG and REALEC, the suggestions, and false alarms in edited stories, beside Harper."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations_with_replacement
from pathlib import Path

from benchmarks.feedback.error_corpora import AnnotatedDocument, AnnotatedSentence, read_jfleg, read_realec
from benchmarks.tables import TableRows
from essay_tat.builtin.stories import read_stories
from essay_tat.feedback_generation.errors.detector import ErrorDetector
from essay_tat.feedback_records import ErrorRecord, Span

type ErrorFinder = Callable[[Iterable[str]], Iterator[list[ErrorRecord]]]

HALVES = {"tuning": slice(0, None, 2), "test": slice(1, None, 2)}
HARPER_STYLE_KINDS = ("Style", "Readability", "Enhancement", "Formatting", "Regionalism", "Redundancy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of this benchmark. A corpus that is not given is left out."""
    parser.add_argument("--jfleg", type=Path, help="JFLEG's dev split, in M2 format")
    parser.add_argument("--realec", type=Path, help="REALEC's dev split, from MultiGED-2023")
    parser.add_argument("--stories", type=Path, help="the stories that the tagger's rebuild reads")
    parser.add_argument("--half", choices=HALVES, default="test", help="the thresholds were chosen on the tuning half")


def measure_accuracy(arguments: argparse.Namespace) -> TableRows:
    """Return rows of a measure, Harper's result and ours."""
    if not (arguments.jfleg or arguments.realec or arguments.stories):
        return []
    half = HALVES[arguments.half]
    jfleg = read_jfleg(arguments.jfleg)[half] if arguments.jfleg else []
    realec = read_realec(arguments.realec)[half] if arguments.realec else []
    stories = read_stories(arguments.stories, held_out=True)[half] if arguments.stories else []
    harper_results, our_results = (
        measure_finder(finder, jfleg, realec, stories)
        for finder in (find_harper_errors, ErrorDetector.load().find_errors)
    )
    return [[name, harper_results[name], our_results[name]] for name in our_results]


def measure_finder(
    find_errors: ErrorFinder,
    jfleg: Sequence[AnnotatedDocument],
    realec: Sequence[AnnotatedDocument],
    stories: Sequence[str],
) -> dict[str, str]:
    """Return one system's formatted results on the corpora that are not empty, by the measure's name."""
    jfleg_errors, realec_errors = (list(find_errors(item.text for item in corpus)) for corpus in (jfleg, realec))
    results = {
        f"{name}, F0.5 (precision, recall)": "{:.3f} ({:.2f}, {:.2f})".format(*score_detection(documents, errors))
        for name, documents, errors in (("JFLEG", jfleg, jfleg_errors), ("REALEC", realec, realec_errors))
        if documents
    }
    if jfleg:
        coverage, agreement = score_suggestions(jfleg, jfleg_errors)
        results["Flagged JFLEG errors that have a suggestion"] = f"{coverage:.0%}"
        results["First suggestions that agree with an annotator"] = f"{agreement:.0%}"
    if stories:
        alarm_count, word_count = sum(map(len, find_errors(stories))), sum(len(text.split()) for text in stories)
        results["False alarms in 1,000 words of edited stories"] = f"{1000 * alarm_count / word_count:.1f}"
    return results


def find_harper_errors(texts: Iterable[str]) -> Iterator[list[ErrorRecord]]:
    """Yield Harper's lints for each text, without those about style."""
    import harper

    linter, kinds = harper.Linter(), harper.SuggestionKind
    for text in texts:
        yield [
            ErrorRecord(
                start=lint.span.start,
                end=lint.span.end,
                type=lint.lint_kind,
                message=lint.message,
                suggestions=[
                    (lint.problem_text if suggestion.kind == kinds.INSERT_AFTER else "") + suggestion.replacement_text
                    for suggestion in lint.suggestions
                ],
            )
            for lint in linter.lint(text, language="plaintext")
            if lint.lint_kind not in HARPER_STYLE_KINDS
        ]


def _find_token_indices(spans: Sequence[Span], error: ErrorRecord) -> list[int]:
    return [index for index, (start, end) in enumerate(spans) if start < error["end"] and error["start"] < end]


def score_detection(
    documents: Sequence[AnnotatedDocument], errors: Sequence[Sequence[ErrorRecord]]
) -> tuple[float, float, float]:
    """Return F0.5, precision and recall by token. A token is flagged if any of its document's `errors` overlaps it."""
    true_positive_count = flagged_count = labeled_count = 0
    for document, document_errors in zip(documents, errors, strict=True):
        for sentence, spans in zip(document.sentences, document.token_spans, strict=True):
            flagged_indices = {index for error in document_errors for index in _find_token_indices(spans, error)}
            true_positive_count += sum(sentence.labels[index] for index in flagged_indices)
            flagged_count += len(flagged_indices)
            labeled_count += sum(sentence.labels)
    f_score = 1.25 * true_positive_count / (0.25 * labeled_count + flagged_count or 1)
    return f_score, true_positive_count / (flagged_count or 1), true_positive_count / (labeled_count or 1)


def score_suggestions(
    documents: Sequence[AnnotatedDocument], errors: Sequence[Sequence[ErrorRecord]]
) -> tuple[float, float]:
    """Return the fraction of `errors` that have a suggestion, and of first suggestions that an annotator made too.

    Both count every error that was reported, including the false ones.
    """
    agreements = []
    for document, document_errors in zip(documents, errors, strict=True):
        for error in document_errors:
            if error["suggestions"]:
                sentences = zip(document.sentences, document.token_spans, strict=True)
                agreements.append(any(_matches_annotator(document.text, *sentence, error) for sentence in sentences))
    return len(agreements) / (sum(map(len, errors)) or 1), sum(agreements) / (len(agreements) or 1)


def _matches_annotator(text: str, sentence: AnnotatedSentence, spans: Sequence[Span], error: ErrorRecord) -> bool:
    """Return whether the first suggestion gives the same sentence, spaces aside, as some edits of one annotator.

    Those are consecutive edits that touch the error's tokens, since a corpus may record one correction as several.
    """
    if not (indices := _find_token_indices(spans, error)):
        return False
    corrected_text = text[spans[0][0] : error["start"]] + error["suggestions"][0] + text[error["end"] : spans[-1][1]]
    original_tokens = [text[start:end] for start, end in spans]
    for annotator_edits in sentence.annotator_edits:
        edits = [edit for edit in annotator_edits if edit[0] <= indices[-1] + 1 and edit[1] >= indices[0]]
        for first_index, last_index in combinations_with_replacement(range(len(edits)), 2):
            tokens = list(original_tokens)
            for start, end, replacement in reversed(edits[first_index : last_index + 1]):
                tokens[start:end] = replacement
            if "".join(tokens) == corrected_text.replace(" ", ""):
                return True
    return False
