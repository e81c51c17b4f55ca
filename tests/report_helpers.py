"""Results that need no model, and helpers that read and print their reports."""

import re

import pypdfium2

from configuration_tat import Rubric, TATConfig, Total, Trait
from data_tat.essays import Essay
from essay_tat.results import Result
from essays_tat import WORD_PATTERN

MARKUP = "<img src=x onerror=alert(1)></script><!-- **bold** [a](b) {{7*7}} {%raw%} ${1+1} &amp;"
RUBRIC = Rubric(
    (
        Trait("Total", 1, 14, 0.5),
        Trait("Ideas", 0, 10, kind="content"),
        Trait("Grammar", 1, 4, 0.5, "mechanics", {"Emerging": 1, "Secure": 3}),
    ),
    Total("Total", {"Ideas": 1, "Grammar": 1}),
)
TEXT = "😀😀 Mr. Café waited.\r\n\r\nIt   was a\x00 freind. The end came."
REVISION = "a1b2c3d4e5f6"
WORD_VALUES = {"waited.": 0.5, "freind.": -0.25}


def build_config(rubric=RUBRIC, **settings):
    return TATConfig(**rubric.to_config(), encoder_config={"model_type": "roberta"}, window=8, **settings)


def build_result(
    name="anna", scores=(8.5, 6, 2.5), text=TEXT, methods=("evidence", "attention"), rubric=RUBRIC, **extra_fields
):
    """Build a result whose word values come from `WORD_VALUES`, so that tests can assert the page's text."""

    def build_record(method):
        words = list(WORD_PATTERN.finditer(text))
        values = [WORD_VALUES.get(word[0], 0.0) for word in words]
        if method == "attention":
            values = [abs(value) + 0.25 / len(words) for value in values]
        spans = [
            {"start": word.start(), "end": word.end(), "value": value}
            for word, value in zip(words, values, strict=True)
        ]
        scores_by_trait = dict(zip(rubric.names, scores, strict=True))
        return {
            "id": name,
            "text": text,
            "revision": REVISION,
            "flags": [],
            "method": method,
            "scores": {trait: {"score": score, "raw": score + 0.1} for trait, score in scores_by_trait.items()},
            "explanations": {
                trait: {"base": score + 0.25, "length": -0.4, "spans": spans}
                for trait, score in scores_by_trait.items()
            },
            **extra_fields,
        }

    primary_record, *comparison_records = map(build_record, methods)
    return Result(Essay(name, text), primary_record, comparison_records)


def build_failed_result(name="scan.pdf", error="It has no text."):
    return Result(
        Essay(name, None, error), {"id": name, "revision": REVISION, "scores": None, "flags": [], "error": error}
    )


def get_visible_texts(report, selector):
    return [" ".join(text.split()) for text in report.locator(f"{selector}:visible").all_inner_texts()]


def click_button(report, name):
    report.get_by_role("button", name=name).first.click()


def get_printed_pages(report, paper_format="A4"):
    """Return the text of each page of Chromium's PDF output."""
    with pypdfium2.PdfDocument(report.pdf(format=paper_format)) as document:
        return [" ".join(page.get_textpage().get_text_range().split()) for page in document]


def find_span(text, passage):
    start = text.index(passage)
    return {"start": start, "end": start + len(passage)}


def build_error(text, passage, error_type="spelling", suggestions=(), message="Check the spelling."):
    return {**find_span(text, passage), "type": error_type, "message": message, "suggestions": list(suggestions)}


def build_comment(text, passage, kind="strength", comment="This is clear."):
    return {**find_span(text, passage), "kind": kind, "trait": "Ideas", "text": comment}


def build_feedback(**fields):
    return {"errors": [], "elements": [], "missing_elements": [], "comments": [], **fields}


def build_long_result(
    name, word_count, error_count, sentence="The town should keep its library open on weekends.", **fields
):
    """Build a result with five comments, and distinct errors at equal intervals. The last is of type `article`."""
    words = (sentence.split() * word_count)[:word_count]
    for index in range(error_count):
        words[index * word_count // error_count] = f"typo{index}x"
    text = "\n\n".join(" ".join(words[start : start + 90]) for start in range(0, word_count, 90))
    errors = [build_error(text, typo, suggestions=["first", "second"]) for typo in re.findall(r"typo\d+x", text)]
    errors[-1]["type"] = "article"
    comment = (
        "Several of your sentences start the same way. Try opening some with a time or a place, to vary the rhythm."
    )
    comments = [build_comment(text, text[:120], kind, comment) for kind in ["strength"] * 2 + ["next_step"] * 3]
    return build_result(name, text=text, feedback=build_feedback(errors=errors, comments=comments), **fields)
