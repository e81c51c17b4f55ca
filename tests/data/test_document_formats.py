"""Format-specific parsing and limits of the DOCX, ODT, RTF and HTML readers."""

import zipfile

import pytest

from data_tat.documents.html_reader import extract_html_paragraphs
from data_tat.documents.loading import read_document
from data_tat.errors import InputError

TRANSITIONAL_NAMESPACES = (
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
)
STRICT_NAMESPACES = (
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
    "http://purl.oclc.org/ooxml/officeDocument/relationships",
)
ODF_NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
    for prefix in ("office", "text", "style", "draw")
)


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_docx(directory, body, styles="", namespaces=TRANSITIONAL_NAMESPACES, prolog=""):
    """Write a DOCX file whose relationships to a picture and to the numbering part are dangling."""

    def format_relationships(**targets):
        items = (f'<Relationship Type="{namespaces[1]}/{name}" Target="{target}"/>' for name, target in targets.items())
        return f"<Relationships>{''.join(items)}</Relationships>"

    declaration = f'xmlns:w="{namespaces[0]}"'
    members = {
        "_rels/.rels": format_relationships(officeDocument="/word/main.xml"),
        "word/_rels/main.xml.rels": format_relationships(styles="styles.xml", image="NULL", numbering="missing.xml"),
        "word/main.xml": f"{prolog}<w:document {declaration}><w:body>{body}</w:body></w:document>",
        "word/styles.xml": f"<w:styles {declaration}>{styles}</w:styles>",
    }
    return write_archive(directory / "e.docx", members)


def write_odt(directory, body, styles="", prolog="", manifest="<manifest/>"):
    content = (
        f"{prolog}<office:document-content {ODF_NAMESPACES}><office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:text>{body}</office:text></office:body></office:document-content>"
    )
    return write_archive(directory / "e.odt", {"content.xml": content, "META-INF/manifest.xml": manifest})


def write_rtf(directory, body, ending="}"):
    (directory / "e.rtf").write_bytes(rf"{{\rtf1\ansi\ansicpg1252 {body}{ending}".encode("latin-1"))
    return directory / "e.rtf"


def format_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def format_paragraph(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if '<' in content else format_run(content)}</w:p>"


@pytest.mark.parametrize("namespaces", [TRANSITIONAL_NAMESPACES, STRICT_NAMESPACES])
def test_docx_omits_text_hidden_by_styles(tmp_path, namespaces):
    styles = (
        '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="Hint"><w:basedOn w:val="Secret"/></w:style>'
        '<w:style w:styleId="Cycle"><w:basedOn w:val="Cycle"/></w:style>'
    )
    body = format_paragraph(
        format_run("Bees") + format_run(" hint", '<w:rStyle w:val="Hint"/>'), '<w:pStyle w:val="Cycle"/>'
    ) + format_paragraph(format_run("hint") + format_run("hum.", '<w:vanish w:val="0"/>'), '<w:pStyle w:val="Hint"/>')
    assert read_document(write_docx(tmp_path, body, styles, namespaces)) == "Bees\n\nhum."


FIELD_START = '<w:r><w:fldChar w:fldCharType="begin"/><w:instrText> {} </w:instrText></w:r>'
FIELD_END = '<w:r><w:fldChar w:fldCharType="end"/></w:r>'


@pytest.mark.parametrize(
    "table_of_contents",
    [
        format_paragraph("Bees 1", '<w:pStyle w:val="TOC1"/>'),
        '<w:sdt><w:sdtPr><w:docPartObj><w:docPartGallery w:val="Table of Contents"/></w:docPartObj></w:sdtPr>'
        f"<w:sdtContent>{format_paragraph('Bees 1')}</w:sdtContent></w:sdt>",
        format_paragraph(FIELD_START.format("TOC") + FIELD_START.format("PAGEREF a") + format_run("Bees") + FIELD_END)
        + format_paragraph(format_run("Honey 2") + FIELD_END),
        format_paragraph(f'<w:fldSimple w:instr="TOC">{format_run("Bees 1")}</w:fldSimple>'),
    ],
    ids=["style", "content-control", "complex-field", "simple-field"],
)
def test_docx_omits_table_of_contents_and_keeps_other_fields(tmp_path, table_of_contents):
    body = table_of_contents + format_paragraph(FIELD_START.format("REF a") + format_run("Bees hum.") + FIELD_END)
    assert read_document(write_docx(tmp_path, body)) == "Bees hum."


def test_docx_drop_cap_joins_its_word(tmp_path):
    body = format_paragraph("B", '<w:framePr w:dropCap="drop"/>') + format_paragraph("ees hum.")
    assert read_document(write_docx(tmp_path, body)) == "Bees hum."


def test_xml_entities_are_rejected(tmp_path):
    (tmp_path / "other.txt").write_text("private")
    prolog = f'<!DOCTYPE root [<!ENTITY file SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'
    for path in (
        write_docx(tmp_path, format_paragraph("a &file;"), prolog=prolog),
        write_odt(tmp_path, "<text:p>a &file;</text:p>", prolog=prolog),
    ):
        with pytest.raises(InputError, match="is damaged"):
            read_document(path)


def test_odt_numbers_continued_lists_and_headings(tmp_path):
    level = 'text:level="1" style:num-format="I" style:num-suffix=")" text:start-value="3"'
    styles = (
        f'<text:list-style style:name="L"><text:list-level-style-number {level}/></text:list-style>'
        f'<text:outline-style style:name="Outline"><text:outline-level-style {level}/></text:outline-style>'
    )
    body = '<text:h text:outline-level="1">Bees</text:h>' + "".join(
        f'<text:list text:style-name="L" {attribute}><text:list-item><text:p>hum</text:p></text:list-item></text:list>'
        for attribute in ("", 'text:continue-numbering="true"', "")
    )
    assert read_document(write_odt(tmp_path, body, styles)) == "III) Bees\n\nIII) hum\n\nIV) hum\n\nIII) hum"


def test_odt_keeps_text_boxes_and_omits_hidden_sections(tmp_path):
    box = "<draw:frame><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>"
    body = (
        '<text:section text:display="none"><text:p>Hidden.</text:p></text:section>'
        f'<text:p>Bees{box.format("Name: Nora Quill")}<text:s text:c="999999999"/>hum.{box.format("A box.")}</text:p>'
    )
    assert read_document(write_odt(tmp_path, body)) == "Bees hum.\n\nA box."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"body": "", "manifest": "<manifest><encryption-data/></manifest>"}, "has a password"),
        ({"body": "<text:p/>" * 1_000_001}, "1,000,000 XML tags"),
        ({"body": f"<text:p>{'word ' * 100_001}</text:p>"}, "500,000 characters"),
        ({"body": "<text:p><draw:frame><draw:image/></draw:frame></text:p>"}, "picture and almost no text"),
    ],
)
def test_odt_raises_on_password_limit_or_scan(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        read_document(write_odt(tmp_path, **arguments))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (r"Bees \b\v hidden \v0 hum\strike  loudly\plain .", "Bees hum."),
        (r"Bees {\deleted buzz\par }{\revised hum}.", "Bees hum."),
        (r"{\pard\dropcapli3\dropcapt1 B\par}\pard ees hum.", "Bees hum."),
        ("Caf\xe9 " + r"it\'92s \u-10179?\u-9187? \{a\}", "Café it’s 🐝 {a}"),
        ("Bees\\\nhum\\line on.", "Bees\n\nhum\non."),
        (r"{\pntext 1.\tab}Bees\par{\pntext\'b7\tab}hum\par{\listtext o\tab}on", "1. Bees\n\nhum\n\non"),
        (r'{\field{\*\fldinst{HYPERLINK "page.html"}}{\fldrslt Bees}} hum.', "Bees hum."),
        (r"Bees{\*\objdata\bin3 }{}} hum.", "Bees hum."),
        (r"Bees.{\shp{\*\shpinst{\sp{\sn a}}{\shptxt A box.\par}}{\shprslt A box.}}", "Bees.\n\nA box."),
    ],
)
def test_rtf_gives_visible_text(tmp_path, body, expected):
    assert read_document(write_rtf(tmp_path, body)) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"body": "Bees hum", "ending": ""}, "is damaged"),
        ({"body": "{}" * 500_001}, "1,000,000 RTF commands"),
        ({"body": "word " * 100_001}, "500,000 characters"),
        ({"body": r"{\pict\pngblip 00ff}"}, "picture and almost no text"),
    ],
)
def test_rtf_raises_on_truncation_limit_or_scan(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        read_document(write_rtf(tmp_path, **arguments))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>&nbsp;</p>", []),
        ("", []),
        ("<p>Bees\n  <b>h</b>um &amp; fly<br>on<br><br>and on<p>a < b", ["Bees hum & fly\non", "and on", "a < b"]),
        ("<head><title>a</title><script>b</script><style>p {}</style></head><!-- c -->Bees", ["Bees"]),
        ('<p hidden>a<p style="DISPLAY: none">b<p>Bees<del>c</del><i style="font-size:0">d</i>', ["Bees"]),
        ('<p style="font-size:0.9em; opacity: 0.5">Bees', ["Bees"]),
        (
            "<style>.a, P#b {display: none} i {text-decoration: line-through}</style>"
            "<p class='x a'>a<p id=b>b<p>Bees<i>c",
            ["Bees"],
        ),
        ("<style>@media print {p {display: none}} body {display: none}</style><p>Bees", ["Bees"]),
        ("<header>School</header><header><h1>Bees</h1></header><nav>a</nav><footer>b</footer>", ["Bees"]),
        ('<p>Bees<a href="#ftnt1">[1]</a></p><div><p><a href="#ftnt_ref1">[1]</a>A note</p></div>', ["Bees"]),
        ('<p>Bees<a href="#_ftn1">[1]</a></p><div style="mso-element:footnote-list">A note</div>', ["Bees"]),
        ('<ol type="a" start="2"><li>x<li><p>y</ol><ul><li>z</ul>', ["b. x", "c. y", "z"]),
        ("<pre>Bees\nhum\n\non</pre>", ["Bees\nhum", "on"]),
        ("<font>" * 2000 + "Bees", ["Bees"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_html_gives_visible_paragraphs(markup, expected):
    assert extract_html_paragraphs(markup) == expected


def test_html_size_limit_excludes_embedded_pictures(tmp_path):
    text = "Bees hum. " * 20
    (tmp_path / "e.htm").write_text(f'<p>{text}<img src="data:image/png;base64,{"A" * 3_000_000}">')
    assert read_document(tmp_path / "e.htm") == text.strip()
    for markup, message in [("<b>" * 50_001, "50,000 HTML tags"), ("word " * 500_000, "2 MB")]:
        (tmp_path / "e.htm").write_text(markup)
        with pytest.raises(InputError, match=message):
            read_document(tmp_path / "e.htm")
