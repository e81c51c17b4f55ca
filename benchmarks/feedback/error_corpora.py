"""Read JFLEG and REALEC as documents of ten detokenized sentences, with a label for each token."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from essay_tat.feedback_records import Span

SENTENCES_PER_DOCUMENT = 10
MIN_ANNOTATORS = 2  # of JFLEG's four, for a token to be an error
CLOSING_TOKEN_PATTERN = re.compile(r"[.,;:!?)\]%]+|n['’]t|['’](s|m|d|re|ve|ll)?", re.IGNORECASE)

type TokenEdit = tuple[int, int, list[str]]  # the start and end token indices, and the replacement tokens


@dataclass(frozen=True)
class AnnotatedSentence:
    """A sentence's tokens, whether each is an error, and each annotator's edits if the corpus has corrections."""

    tokens: list[str]
    labels: list[bool]
    annotator_edits: list[list[TokenEdit]]


@dataclass(frozen=True)
class AnnotatedDocument:
    """A text, its sentences, and the offsets of each sentence's tokens."""

    text: str
    sentences: Sequence[AnnotatedSentence]
    token_spans: list[list[Span]]


def read_jfleg(path: Path) -> list[AnnotatedDocument]:
    """Read an M2 file. An insertion counts on the next token."""
    sentences = []
    for block in path.read_text("utf-8").strip().split("\n\n"):
        source_line, *edit_lines = block.splitlines()
        tokens = source_line.split()[1:]
        edits_by_annotator = defaultdict[str, list[TokenEdit]](list)
        for line in edit_lines:
            span, _, replacement, *_, annotator = line.removeprefix("A ").split("|||")
            start, end = map(int, span.split())
            if start >= 0:
                edits_by_annotator[annotator].append((start, end, replacement.split()))
        annotator_counts = Counter(
            index
            for edits in edits_by_annotator.values()
            for index in {index for start, end, _ in edits for index in range(start, max(end, start + 1))}
        )
        labels = [annotator_counts[index] >= MIN_ANNOTATORS for index in range(len(tokens))]
        sentences.append(AnnotatedSentence(tokens, labels, list(edits_by_annotator.values())))
    return _build_documents(sentences)


def read_realec(path: Path) -> list[AnnotatedDocument]:
    """Read a MultiGED-2023 file, which has a token and "c" or "i" on each line."""
    sentences = []
    for block in path.read_text("utf-8").strip().split("\n\n"):
        rows = [line.replace('\\"', '"').split("\t") for line in block.splitlines()]
        sentences.append(AnnotatedSentence([row[0] for row in rows], [row[1] == "i" for row in rows], []))
    return _build_documents(sentences)


def _build_documents(sentences: Sequence[AnnotatedSentence]) -> list[AnnotatedDocument]:
    return [_detokenize_sentences(batch) for batch in batched(sentences, SENTENCES_PER_DOCUMENT, strict=False)]


def _detokenize_sentences(sentences: Sequence[AnnotatedSentence]) -> AnnotatedDocument:
    text, token_spans = "", []
    for sentence in sentences:
        spans, is_in_quotation, attaches_next = [], False, not text
        for token in sentence.tokens:
            is_quote = token in ('"', "``", "''", "“", "”")
            is_in_quotation ^= is_quote
            is_closing = not is_in_quotation if is_quote else CLOSING_TOKEN_PATTERN.fullmatch(token)
            text += "" if attaches_next or is_closing or token in ("-", "/") else " "
            start = len(text)
            text += '"' if is_quote else token
            spans.append((start, len(text)))
            attaches_next = token in ("(", "[", "$", "-", "/") or (is_quote and is_in_quotation)
        token_spans.append(spans)
    return AnnotatedDocument(text, sentences, token_spans)
