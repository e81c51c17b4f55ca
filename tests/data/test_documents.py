"""`read_document` extracts the same text from every document format.

The essay in files/essay.txt was written for these tests, and every name in files/ is invented. The other documents
there contain that essay. LibreOffice 7.4 saved all but the last:

- mla: an MLA heading, a "Quill 1" header and double spacing. password.pdf cannot be opened without its password.
- labelled: a running header and a "Name: / Class: / Date:" block. tagged.pdf marks its header with PDF tags.
- revised: a tracked change, a comment, a footnote, and the heading block in a text box.
- columns: two justified columns with automatic hyphens and ligatures, and a page number.
- annotated: the heading block in a table, a table of contents, a drop cap, a link, a tracked change, a comment, a
  footnote, a header and a footer, and text that is struck through, hidden directly or hidden by a style.
- structured: three double-spaced pages with a running header, a large title, a subheading, nested lists and a table.
- drop-caps: the essay's paragraphs in another order, two of them with a drop cap.
- chromium: a web page printed by Chromium, with its own header and footer.
"""

import ctypes
import io
from pathlib import Path

import docx
import pypdfium2
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches
from pypdfium2 import raw

from data_tat.documents.loading import read_document
from data_tat.errors import InputError

FIXTURE_DIRECTORY = Path(__file__).parent / "files"
ESSAY = (FIXTURE_DIRECTORY / "essay.txt").read_text(encoding="utf-8").strip()
SENTENCE = "We waited by the gate until the bus came over the hill, and then we all went home for our tea."


@pytest.fixture
def read_as_file(tmp_path):
    """Return a function that writes a text to a file and reads it with `read_document`."""

    def write_and_read(text, name="essay.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_document(tmp_path / name)

    return write_and_read


def write_pdf(path, pages, matrix=(1, 0, 0, 1)):
    """Write a PDF. A page is a list of (y from the top, text[, font size]). A text of None is a full-page image."""
    pdf = pypdfium2.PdfDocument.new()
    for lines in pages:
        page = pdf.new_page(612, 792)
        for top, text, *font_size in lines:
            if text is None:
                page_object = pypdfium2.PdfImage.new(pdf)
                page_object.set_bitmap(pypdfium2.PdfBitmap.new_native(4, 4, raw.FPDFBitmap_BGR))
                page_object.set_matrix(pypdfium2.PdfMatrix().scale(612, 792))
                page.insert_obj(page_object)
            else:
                page_object = raw.FPDFPageObj_NewTextObj(pdf, b"Times-Roman", *font_size or [12])
                raw.FPDFText_SetText(page_object, (ctypes.c_ushort * (len(text) + 1))(*map(ord, text)))
                raw.FPDFPageObj_Transform(page_object, *matrix, 72, 792 - top)
                raw.FPDFPage_InsertObject(page, page_object)
        page.gen_content()
    pdf.save(path)
    return path


@pytest.mark.parametrize("name", ["mla.docx", "mla.pdf", "labelled.docx", "labelled.pdf", "tagged.pdf"])
def test_libreoffice_documents_match_source_text(name):
    assert read_document(FIXTURE_DIRECTORY / name) == ESSAY


@pytest.mark.parametrize("name", ["revised.docx", "revised.pdf", "columns.pdf", "chromium.pdf"])
def test_revised_multicolumn_and_browser_documents_match_source_words(name):
    assert read_document(FIXTURE_DIRECTORY / name).split() == ESSAY.split()


@pytest.mark.parametrize("extension", [".docx", ".odt", ".rtf", ".html", ".pdf"])
def test_annotations_and_hidden_text_are_omitted_in_every_format(extension):
    # LibreOffice writes a tracked deletion to HTML as ordinary text.
    expected = ESSAY.replace("I hate", "I dislikehate") if extension == ".html" else ESSAY
    assert read_document(FIXTURE_DIRECTORY / f"annotated{extension}").split() == expected.split()


def build_structured_paragraphs():
    paragraphs = ESSAY.split("\n\n")
    steps = ["1. Light the smoker.", "2. Lift the lid.", "a. Move slowly.", "b. Don’t breathe on the bees."]
    items = [*steps, "3. Find the queen.", "A veil", "A notebook", "Month", "Jars", "September", "Nine"]
    return [*paragraphs[:4], "Opening the hive", *items, *paragraphs[4:]]


@pytest.mark.parametrize("extension", [".docx", ".odt", ".rtf", ".html"])
def test_list_items_and_table_cells_are_separate_paragraphs(extension):
    assert read_document(FIXTURE_DIRECTORY / f"structured{extension}").split("\n\n") == build_structured_paragraphs()


@pytest.mark.parametrize("extension", [".txt", ".pdf"])
def test_lists_and_tables_give_the_same_words_in_unstructured_formats(extension):
    expected_words = " ".join(build_structured_paragraphs()).split()
    assert read_document(FIXTURE_DIRECTORY / f"structured{extension}").split() == expected_words


def test_markdown_table_cells_are_separate_paragraphs(read_as_file):
    markdown = "| Name | Nora Quill |\n|-|-|\n| Class: | 8B |\n\n| Month | Jars |\n|-|-|\n| September | Nine |"
    assert read_as_file(markdown, "e.md") == "Month\n\nJars\n\nSeptember\n\nNine"


def test_markdown_nul_character_is_removed(read_as_file):
    assert read_as_file(f"{SENTENCE}\0", "e.md") == SENTENCE


def test_plain_text_table_of_contents_and_bullets_are_removed(read_as_file):
    text = f"Table of Contents\n\nBees\t1\nHoney.........2\n\nBees\n{SENTENCE}\n    • Jars\t9\n"
    assert read_as_file(text) == f"Bees\n{SENTENCE}\nJars\t9\n"


def test_pdf_drop_cap_joins_its_word():
    title, opening, first, second, *others = ESSAY.split("\n\n")
    expected = " ".join([title, first, opening, opening, second, *others])
    assert read_document(FIXTURE_DIRECTORY / "drop-caps.pdf").split() == expected.split()


@pytest.mark.parametrize("font_size", [20, 28, 48])
def test_pdf_large_title_is_separate_from_first_line(tmp_path, font_size):
    path = write_pdf(tmp_path / "e.pdf", [[(110, "Our Bus", font_size), (124, SENTENCE), (138, SENTENCE)]])
    assert read_document(path) == f"Our Bus\n\n{SENTENCE} {SENTENCE}"


@pytest.mark.parametrize(("ligature", "character"), [("ti", "5"), ("ti", "Q"), ("ti", ","), ("tt", "="), ("ft", "C")])
def test_pdf_raises_on_ligature_mapped_to_wrong_character(tmp_path, ligature, character):
    line = "Waiting at the station, my patient little brother lifted a kitten onto a softer bed."
    with pytest.raises(InputError, match="ligatures"):
        read_document(write_pdf(tmp_path / "e.pdf", [[(100, line.replace(ligature, character))]]))


def test_pdf_typing_errors_are_not_garbled_ligatures(tmp_path):
    line = "My litle brother was prety late b4 dinner, so.en route we took aBoat to McDonald's."
    assert read_document(write_pdf(tmp_path / "e.pdf", [[(100, line)]])) == line


def test_markdown_omits_footnotes_strikethrough_and_images(read_as_file):
    images = f"![](file:///hive.png)![][image1]\n\n[image1]: <data:image/png;base64,{'A' * 600_000}>"
    text = f"I ~~hate~~love bees.[^1]\n\n[^1]: Alder, *Bees*,\n  page 4.\n\n{SENTENCE}\n\n{images}"
    assert read_as_file(text, "e.md") == f"I love bees.\n\n{SENTENCE}"


def test_markdown_strips_markup_and_keeps_text(read_as_file):
    markdown = (
        ESSAY.replace("bees,", "[bees](https://example.org),").replace("hate", "*hate*").replace("At f", "\tAt f")
    )
    assert (
        read_as_file(f"**Name:** Nora Quill  \n**Class:** 8B\n\n---\n\n# {markdown}\n\n![a hive](h.png)", "e.md")
        == ESSAY
    )
    assert read_as_file(f"---\nauthor: Nora\n---\n<!-- draft -->\n<center>{ESSAY}</center>", "e.md") == ESSAY
    assert read_as_file("> I <b>said</b> <sigh> &amp; left\n\n- one\n\n1999. A year", "e.md").split("\n\n") == [
        "I said <sigh> & left",
        "one",
        "1999. A year",
    ]


@pytest.mark.parametrize(
    "heading",
    [
        "Name: Nora Quill",
        "NAME: nora quill\r\nTeacher: Ms. Alder\r\nDate: March 12, 2024",
        "Name: Nora Quill    Class: 8B    Date: 12/03/24",
        "Student ID: 007\nTitle: Why wait?\n-----",
        "Nora Quill\nMs. Alder\nEnglish 8\n12 March 2024",
        "Nora de la Cruz\n\nProfessor Alder\n\nCreative Writing\n\nMar. 12th, 2024",
        "Quill 1\nNora Quill\nDr Alder\nENG 101-02\n2024-03-12",
        "Nora Quill\nClass 8B\n12.3.2024",
        "Nora\nMs. Alder\nPeriod 3",
        "Nora Quill\nEnglish 8, Period 3\nOctober 3, 2024",
        "Nora Quill\nGrade 7 English\nOctober 3, 2024",
        "Nora Quill\nHistory\n3 October 2024",
        "Nora Quill | Period 3 | March 12, 2024",
        "By Nora Quill",
        "Name\nNora Quill\nClass:\n8B\nPeriod:\n3",
        "Nora Quill\nSection 4",
        "Nora Quill\nMs. Alder\nSection 1",
        "Nora Quill\nHillside School\nENG 101: Composition\nDr. Alder\nMarch 12, 2024",
        "Nora Quill\nMr. O’Neil\nAP Lang, Period 2\n3/4/25\nWord count: 310",
    ],
)
def test_heading_blocks_are_removed(read_as_file, heading):
    titles = ["Summer Bees", "Chapter 1", "Summer 2019", "Apollo 13", "Learning English", "School: A Second Home"]
    titles.append("Platform Nine\n\nSection 1")
    for essay in (ESSAY, *(f"{title}\n\n{SENTENCE}" for title in titles)):
        assert read_as_file(f"{heading}\n\n{essay}") == essay


def test_second_date_after_heading_is_preserved(read_as_file):
    assert read_as_file(f"Nora Quill\nMs. Alder\n12 March 2024\nJune 5\n{SENTENCE}") == f"June 5\n{SENTENCE}"


def test_title_above_heading_is_preserved(read_as_file):
    assert (
        read_as_file(f"Summer Bees\nName: Nora\nClass: 8B\n\n{SENTENCE}\nPage 1 of 1") == f"Summer Bees\n{SENTENCE}\n"
    )


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        " \r\n\r\nBang!\r\nI ran.\r\n",
        "Dear Mr. Alder,\n",
        "March 12, 2024\nDear Diary\n",
        "Teacher: Sit down.\nStudent: Why?\n",
        "Teacher: sit down\nStudent: no\nTeacher: now\n",
        "Name: a word that other people choose for you\n",
        "School: A Second Home\n",
        "Date: the fruit I hate\n",
        "Waiting For Grandma\nDecember 25\n",
        "Being Calm by: Nora A\nfew years ago ",
        "Autumn Leaves\nRed and gold\nFalling down\n",
        "Mr. Brown\nwent to town\nMay 5\n",
        "Room 101\n",
        "Platform Nine\nSection 1\n",
        "Platform Nine\nSECTION I\n",
        "Night Shift\nHour 1\nIt was dark.\nHour 2\n",
        "Our Tea\nMarch 12, 2024\n",
        "Bus Home\nMarch 12, 2024\n",
        "Teacher: sit down\nStudent: no\n",
        "Mr. Alder was late.\nPeriod 3 had begun.\n",
        "My Summer\n12 March 2024 was the day\n",
        "On March 12, 2024, Mr. Alder\nlost his keys.\n",
    ],
)
def test_text_without_heading_is_unchanged(read_as_file, prefix):
    assert read_as_file(prefix + SENTENCE + "\r\n") == prefix + SENTENCE + "\r\n"


def test_docx_accepts_tracked_changes_and_omits_hidden_text(tmp_path):
    document = docx.Document()
    for row, texts in zip(document.add_table(2, 2).rows, [("Name", "Nora Quill"), ("Class:", "8B")], strict=True):
        row.cells[0].text, row.cells[1].text = texts
    paragraph = document.add_paragraph("I ")
    document.add_comment(paragraph.runs, text="Good start")
    for xml in (
        "<w:del {}><w:r><w:delText>hate</w:delText><w:tab/></w:r></w:del>",
        "<w:ins {}><w:r><w:t>love</w:t></w:r></w:ins>",
        "<w:moveFrom {}><w:r><w:t>moved</w:t></w:r></w:moveFrom>",
        "<w:r {}><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>",
        "<w:hyperlink {}><w:r><w:br/><w:t>honey</w:t><w:noBreakHyphen/></w:r></w:hyperlink>",
        "<w:sdt {}><w:sdtContent><w:r><w:t>bees.</w:t></w:r></w:sdtContent></w:sdt>",
    ):
        paragraph._p.append(parse_xml(xml.format(nsdecls("w"))))
    document.add_table(1, 1).cell(0, 0).text = SENTENCE
    for text, style in (("Watch.", "List Number"), ("Wait.", "List Number"), ("Eat.", "List Bullet")):
        document.add_paragraph(text, style)
    document.save(tmp_path / "e.docx")
    assert read_document(tmp_path / "e.docx") == f"I love\nhoney-bees.\n\n{SENTENCE}\n\n1. Watch.\n\n2. Wait.\n\nEat."


def test_docx_list_markers_follow_numbering_definition(tmp_path):
    document = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (style, text) in enumerate([("upperRoman", "%1."), ("lowerLetter", "(%2)")])
    )
    for xml in (
        f'<w:abstractNum {nsdecls("w")} w:abstractNumId="99">{levels}</w:abstractNum>',
        f'<w:num {nsdecls("w")} w:numId="99"><w:abstractNumId w:val="99"/></w:num>',
    ):
        document.part.numbering_part.element.append(parse_xml(xml))
    for depth in (0, 1, 1, 0, 1):
        paragraph = document.add_paragraph("wait")
        paragraph.add_run(" longer").font.strike = True
        numbering = f'<w:numPr {nsdecls("w")}><w:ilvl w:val="{depth}"/><w:numId w:val="99"/></w:numPr>'
        paragraph._p.get_or_add_pPr().append(parse_xml(numbering))
    document.save(tmp_path / "e.docx")
    assert " ".join(read_document(tmp_path / "e.docx").split()) == "I. wait (a) wait (b) wait II. wait (a) wait"


def test_docx_raises_only_on_full_page_image(tmp_path):
    gif = b"GIF89a\x01\x00\x01\x00\x00\x00\x00;"
    document = docx.Document(FIXTURE_DIRECTORY / "mla.docx")
    document.add_picture(io.BytesIO(gif), Inches(3), Inches(2))
    document.save(tmp_path / "e.docx")
    assert read_document(tmp_path / "e.docx") == ESSAY
    document.add_picture(io.BytesIO(gif), Inches(6), Inches(8))
    document.save(tmp_path / "e.docx")
    with pytest.raises(InputError, match="may be a scan"):
        read_document(tmp_path / "e.docx")


@pytest.mark.parametrize(
    "pages",
    [
        [[(82, "Essay 1"), (120, SENTENCE), (134, SENTENCE), (148, SENTENCE)]],
        [[(82, f"Day {day}"), (120, SENTENCE), (134, SENTENCE), (148, SENTENCE)] for day in (1, 2)],
        [[(82, "Summer Bees"), (110, "Name: Nora"), (124, "Class: 8B"), (138, SENTENCE), (152, SENTENCE)]],
        [[(46, SENTENCE), (60, SENTENCE)], [(46, "and then we went to room 2")]],
    ],
)
def test_pdf_titles_and_last_lines_are_not_headers(tmp_path, pages):
    expected = " ".join(text for page in pages for _, text in page if ":" not in text)
    assert read_document(write_pdf(tmp_path / "e.pdf", pages)).split() == expected.split()


def test_pdf_raises_on_rotated_text_and_printed_comments(tmp_path):
    with pytest.raises(InputError, match="sideways"):
        read_document(write_pdf(tmp_path / "e.pdf", [[(700, SENTENCE)]], matrix=(0, 1, -1, 0)))
    with pytest.raises(InputError, match="shows comments"):
        read_document(write_pdf(tmp_path / "e.pdf", [[(100, SENTENCE), (114, "Commented [A1]: Good")]]))


def test_docx_and_markdown_raise_above_length_limits(read_as_file, tmp_path):
    document = docx.Document()
    document.add_paragraph("word " * 100_001)
    document.save(tmp_path / "e.docx")
    with pytest.raises(InputError, match="500,000 characters"):
        read_document(tmp_path / "e.docx")
    with pytest.raises(InputError, match="500,000 characters"):
        read_as_file("word " * 100_001, "e.md")
    with pytest.raises(InputError, match="markup signs"):
        read_as_file("[" * 20_001, "e.md")


def test_pdf_omits_headers_and_footers_but_keeps_repeated_body_lines(tmp_path):
    body = [(100 + 28 * index, SENTENCE) for index in range(22)]
    pages = [[(72, "Hillside School"), *body, (740, str(page_number))] for page_number in (7, 8)]
    assert read_document(write_pdf(tmp_path / "e.pdf", pages)) == " ".join([SENTENCE] * 44)
    page = [(36, "Hillside School"), *body[:3], (720, "Spring portfolio")]
    assert read_document(write_pdf(tmp_path / "e.pdf", [page])) == " ".join([SENTENCE] * 3)


def test_pdf_removes_only_automatic_hyphens(tmp_path):
    lines = [f"{SENTENCE} It was well-", f"known. {SENTENCE[:-10]} wait-", "ed."]
    text = read_document(
        write_pdf(tmp_path / "e.pdf", [[(100 + 14 * index, line) for index, line in enumerate(lines)]])
    )
    assert text == f"{SENTENCE} It was well-known. {SENTENCE[:-10]} waited."


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ([[(0, None)]], "has no text"),
        ([[(100, SENTENCE)], [(0, None), (740, "2")]], "no text on page 2"),
        ([[]] * 201, "200 pages"),
    ],
)
def test_pdf_raises_on_scanned_page_or_too_many_pages(tmp_path, pages, message):
    with pytest.raises(InputError, match=message):
        read_document(write_pdf(tmp_path / "e.pdf", pages))


def test_encrypted_pdf_and_oversized_text_raise(read_as_file):
    with pytest.raises(InputError, match="has a password"):
        read_document(FIXTURE_DIRECTORY / "password.pdf")
    with pytest.raises(InputError, match="limit is 2 MB"):
        read_as_file("word " * 500_000)


@pytest.mark.parametrize("extension", [".txt", ".md", ".docx", ".pdf", ".odt", ".rtf", ".html", ".doc"])
@pytest.mark.parametrize("source_name", ["mla.docx", "mla.pdf"])
def test_truncated_file_raises_for_every_extension(tmp_path, extension, source_name):
    (tmp_path / f"bad{extension}").write_bytes((FIXTURE_DIRECTORY / source_name).read_bytes()[:3000])
    with pytest.raises(InputError, match=f"bad{extension}"):
        read_document(tmp_path / f"bad{extension}")
