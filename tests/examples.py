"""The code blocks of a Markdown page, and the manual step between them."""

import openpyxl
from markdown_it import MarkdownIt


def extract_code_blocks(text, language=None):
    fences = (token for token in MarkdownIt().parse(text) if token.type == "fence")
    return [fence.content for fence in fences if language in (None, fence.info)]


def label_sheet(path, labels):
    """Enter `labels` for both traits in the sheet that the examples' `tat select` writes."""
    workbook = openpyxl.load_workbook(path)
    for header, *cells in workbook.active.columns:
        if header.value in ("Ideas", "Grammar"):
            for cell, label in zip(cells, labels, strict=True):
                cell.value = label
    workbook.save(path)
