"""Test that a downloaded class gives one essay per submission, as a directory and as a ZIP archive."""

import io
import struct
import tempfile
import zipfile
from pathlib import Path

import pytest

from data_tat.errors import InputError, Parameter
from data_tat.essays import read_essays
from data_tat.submissions import archives, input_files

BEES = (
    "Last spring my aunt gave me a hive, and I had to learn how to move slowly. The bees ignored me for weeks, "
    "but by August we had six jars of honey on the kitchen shelf."
)
KITE = (
    "My brother and I built a kite from two canes and an old shirt. It fell into the pond three times before the "
    "wind finally lifted it over the roofs of our whole street."
)
STAMP = "attempt_2026-05-02-10-00-00"


@pytest.fixture(autouse=True)
def temporary_root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (root := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    yield root
    assert not list(root.iterdir())


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_zip(data, **options):
    Path("class.zip").write_bytes(data)
    return read_essays("class.zip", **options)


def read_directory(files, **options):
    for name, content in files.items():
        path = Path("class", name)
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_essays("class", **options)


@pytest.fixture(params=["directory", "zip"])
def read_class(request):
    return read_directory if request.param == "directory" else lambda files: read_zip(build_zip(files))


def get_texts(essays):
    pairs = [(essay.id, essay.text) for essay in essays]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def build_receipt(student, text="There is no student submission text data for this assignment."):
    return (
        f"Name: {student}\r\nAssignment: Hobbies\r\nDate Submitted: 2 May 2026\r\n\r\nSubmission Field:\r\n{text}\r\n"
        "\r\nComments:\r\nI hope that you like it.\r\n\r\nFiles:\r\nNo files were attached to this submission.\r\n"
    )


def test_canvas_export_gives_one_essay_per_student(read_class):
    title = "Unit 2: Hobbies: Cy O&#39;Dell"
    essays = read_class(
        {
            "alderbo_LATE_12_901_my_2_kites.txt": KITE,
            "odellcy_13_text.html": f"<title>{title}</title><body>\n<h1>{title}</h1><div><p>{KITE}</p></div></body>",
            "parkdi_14_link.html": "<body>This assignment was a link to another page.</body>",
            "quillnora_11_900_bees.txt": BEES,
            "quillnora_15_902_bees.txt": KITE,
            "rubric.txt": BEES,
        }
    )
    assert get_texts(essays) == {
        **{"alderbo": KITE, "odellcy": KITE, "parkdi": None},
        **{"quillnora (11)": BEES, "quillnora (15)": KITE},
    }
    assert list(essays)[1].name == "Cy O'Dell"
    assert essays.notes[0].endswith(": a Canvas export with 5 submissions.")
    assert "rubric.txt was skipped" in essays.notes[1]


@pytest.mark.parametrize("separator", ["/", "_/", "_"])
def test_moodle_export_gives_one_essay_per_student(read_class, separator):
    essays = read_class(
        {
            f"Hobbies/Bo Alder_8_assignsubmission_onlinetext{separator}onlinetext.html": f"<p>{KITE}</p>",
            f"Hobbies/Nora Quill_7_assignsubmission_file{separator}bees.txt": BEES,
            f"Hobbies/Nora Quill_7_assignsubmission_onlinetext{separator}onlinetext.html": "<p>Sorry it is late.</p>",
            "Hobbies/Zoë Park_9_assignsubmission_file/": "",
        }
    )
    assert get_texts(essays) == {"Bo Alder": KITE, "Nora Quill": BEES, "Zoë Park": None}
    list(essays)
    (note,) = [note for note in essays.notes if "left out" in note]
    assert note.startswith("Nora Quill: read")
    assert note.endswith("onlinetext.html.")


def test_blackboard_export_gives_last_attempt_without_receipt(read_class):
    essays = read_class(
        {
            f"My_Hobby_b_alder_{STAMP}.txt": build_receipt("Bo Alder (b_alder)", f"<p>{KITE}</p>"),
            f"My_Hobby_cy_{STAMP}.txt": build_receipt("Cy Dell (cy)"),
            "My_Hobby_nq_attempt_2026-05-01-23-00-00.txt": build_receipt("Nora Quill (nq)"),
            "My_Hobby_nq_attempt_2026-05-01-23-00-00_draft.txt": KITE,
            f"My_Hobby_nq_{STAMP}.txt": build_receipt("Nora Quill (nq)"),
            f"My_Hobby_nq_{STAMP}_final.txt": BEES,
        }
    )
    assert get_texts(essays) == {"Bo Alder": KITE, "Cy Dell": None, "Nora Quill": BEES}
    assert "23-00-00_draft.txt" in essays.notes[1]


def test_blackboard_files_named_one_by_one_are_grouped():
    read_directory({f"A_nq_{STAMP}.txt": build_receipt("Nora Quill (nq)"), f"A_nq_{STAMP}_a.txt": BEES})
    assert get_texts(read_essays(sorted(Path("class").iterdir()))) == {"Nora Quill": BEES}


@pytest.mark.parametrize(
    "names",
    [
        ("Hobbies/Bo Alder - My Hobby.txt", "Hobbies/Nora de Quill - My Hobby.txt"),
        ("Bo Alder/kite.txt", "Nora de Quill/bees.txt"),
    ],
)
def test_classroom_export_gives_student_names(read_class, names):
    essays = read_class(dict(zip(names, (KITE, BEES), strict=True)))
    assert get_texts(essays) == {"Bo Alder": KITE, "Nora de Quill": BEES}


@pytest.mark.parametrize(
    "names",
    [
        ["essay_2026_10_ann.txt", "essay_2026_10_bo.txt"],
        ["ann_8_2_story.txt", "bo_8_2_story.txt"],
        ["ann_3_14_story.txt", "ann_3_21_poem.txt", "bo.txt"],
        ["unit_3_2026_ann.txt", "unit_3_2026_bo.txt"],
        ["essay_1_2026_draft.txt", "essay_2_2026_draft.txt", "extra.txt"],
        ["Class A/ann.txt", "Class B/bo.txt"],
        ["Red Team/ann.txt", "Red Team/bo.txt", "Blue Team/cy.txt", "Blue Team/di.txt"],
        ["Ann Lee - Bees.txt", "Ann Lee - Kite.txt", "Bo Alder - Bees.txt", "Bo Alder - Kite.txt"],
    ],
)
def test_ordinary_files_keep_their_paths_as_ids(read_class, names):
    assert get_texts(read_class(dict.fromkeys(names, BEES))) == dict.fromkeys(names, BEES)


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        ({"a.txt": BEES, "a.html": f"<p>{BEES}</p>"}, BEES),
        ({"a.txt": BEES, "photo.jpg": b"\xff\xd8", "data.csv": f"essay\n{KITE}"}, BEES),
        ({"a.txt": BEES, "a.pages": b"\0"}, BEES),
        ({"a.txt": BEES, "b.txt": "Works Cited\n" + "Quill, Nora. Hives. Elm Press, 2019.\n" * 6}, BEES),
        ({"work.zip": build_zip({"a.txt": BEES})}, BEES),
        ({"a.txt": BEES, "b.txt": KITE}, None),
        ({"reflection.txt": BEES, "essay.docx": b"damaged"}, None),
        ({"note.txt": "My essay is in the photo.", "photo.jpg": b"\xff\xd8"}, None),
        ({"photo.jpg": b"\xff\xd8"}, None),
    ],
)
def test_submission_gives_its_only_prose_or_an_error_that_names_every_file(read_class, files, expected_text):
    essays = read_class({f"Nora Quill_7_assignsubmission_file/{name}": content for name, content in files.items()})
    (essay,) = essays
    assert (essay.id, essay.text) == ("Nora Quill", expected_text)
    if len(files) > 1 or expected_text is None:
        assert all(name in (essay.error or essays.notes[-1]) for name in files)


def test_canvas_names_can_have_dots_and_spaces(read_class):
    essays = read_class({"st.clairbo_11_900_a.txt": KITE, "de la cruzana_12_901_a.txt": BEES})
    assert get_texts(essays) == {"st.clairbo": KITE, "de la cruzana": BEES}


def test_several_essays_in_a_directory_named_like_a_person_are_all_read(read_class):
    essays = read_class({"Ann Lee/bees.txt": BEES, "Ann Lee/kite.txt": KITE, "Bo Alder/kite.txt": KITE})
    assert get_texts(essays) == {"Ann Lee/bees.txt": BEES, "Ann Lee/kite.txt": KITE, "Bo Alder": KITE}


def test_typed_cover_note_beside_a_photograph_is_not_the_essay(read_class):
    note = "Dear Ms Alder, I am sorry that this is late. My printer broke, so I wrote it by hand and took a photo."
    (essay,) = read_class(
        {
            "Bo Wu_2_assignsubmission_onlinetext/onlinetext.html": f"<p>{note} Thank you for waiting for it.</p>",
            "Bo Wu_2_assignsubmission_file/page.jpg": b"\xff\xd8",
        }
    )
    assert "not clear which is the essay" in essay.error


def test_blackboard_placeholder_and_cover_note_are_not_essays(read_class):
    short_essay = "I like dogs. They are fun. My dog is Rex and he runs fast."
    essays = read_class(
        {
            f"A_bo_{STAMP}.txt": build_receipt("Bo Alder (bo)", "This student did not type anything."),
            f"A_cy_{STAMP}.txt": build_receipt("Cy Dell (cy)", "<p>Here it is</p>"),
            f"A_cy_{STAMP}_dogs.txt": short_essay,
            f"A_di_{STAMP}.txt": build_receipt("Di Park (di)", "<p>I did not like it.</p>"),
        }
    )
    assert get_texts(essays) == {"Bo Alder": None, "Cy Dell": short_essay, "Di Park": "I did not like it."}
    assert {essay.name for essay in essays} == {None}


def test_blackboard_cover_note_is_not_scored_in_place_of_missing_attachment(read_class):
    receipt = build_receipt("Bo Alder (bo)", "<p>See attached.</p>") + f"\tFilename: A_bo_{STAMP}_story.docx\r\n"
    missing, typed = read_class(
        {f"A_bo_{STAMP}.txt": receipt, f"A_cy_{STAMP}.txt": build_receipt("Cy Dell (cy)", BEES)}
    )
    assert missing.text is None and "story.docx" in missing.error
    assert typed.text == BEES


def test_earlier_report_is_skipped(read_class):
    essays = read_class({"a.html": f"<p>{BEES}</p>", "r.html": '<meta name="generator" content="essay-tat"><p>A</p>'})
    assert get_texts(essays) == {"a.html": BEES}
    assert essays.notes[-1].endswith("r.html was skipped: it is an earlier report.")


def test_zip_entry_names_are_normalized_and_nothing_is_written_outside(tmp_path):
    names = ["../../up.txt", str(tmp_path / "absolute.txt"), "a\\b.txt", "__MACOSX/._c.txt", "x.txt", "y.txt"]
    data = build_zip(dict.fromkeys([*names, "Zo##.txt", "Ren#.txt", "Jos#.txt"], BEES))
    for old, new in ((b"y.txt", b"x.txt"), (b"Zo##", "Zoë".encode()), (b"Ren#", b"Ren\x82"), (b"Jos#", b"Jos\xe9")):
        data = data.replace(old, new)
    expected_ids = ["up.txt", names[1].lstrip("/"), "a/b.txt", "x.txt", "x (2).txt", "Zoë.txt", "René.txt", "José.txt"]
    assert get_texts(read_zip(data)) == dict.fromkeys(expected_ids, BEES)
    assert {path.name for path in tmp_path.iterdir()} == {"class.zip", "temporary"}


def test_unreadable_zip_entries_are_named_without_temporary_paths():
    data = bytearray(build_zip({"a.txt": BEES, "b.docx": "damaged", "c.zip": "damaged", "d.txt": KITE}))
    data[data.index(b"PK\x01\x02") + 8] |= 1  # the first entry's encryption flag
    essays = list(read_zip(data))
    assert essays[0].error.startswith("class.zip/a.txt has a password")
    assert essays[1].error.startswith("class.zip/b.docx is damaged")
    assert essays[2].error.startswith("class.zip/c.zip is damaged")
    assert essays[3].text == KITE


def test_zip_in_directory_is_read_and_protected_from_output():
    essays = read_directory({"bad.zip": "damaged", "s.zip": build_zip({"quillnora_11_900_a.txt": BEES})})
    assert get_texts(essays) == {"bad.zip": None, "quillnora": BEES}
    assert essays.paths == [Path("class/bad.zip"), Path("class/s.zip")]


def test_deeply_nested_zip_is_an_error():
    data = build_zip({"a.txt": BEES})
    for _ in range(archives.MAX_NESTING_DEPTH + 1):
        data = build_zip({"n.zip": data})
    (essay,) = read_zip(data)
    assert "inside more than 2 ZIP files" in essay.error


def test_table_of_file_names_is_skipped_and_its_documents_are_read(read_class):
    essays = read_class({"list.csv": "id,file\n1,a.txt\n2,b.txt", "a.txt": BEES, "b.txt": KITE})
    assert get_texts(essays) == {"a.txt": BEES, "b.txt": KITE}
    assert essays.notes[-1].endswith("/list.csv was skipped: no essay column was detected.")


def test_table_in_zip_is_read_on_each_iteration_and_references_no_file():
    Path("private.txt").write_text(KITE)
    rows = [f"{number},{KITE}" for number in range(4)] + [f"4,{Path('private.txt').resolve()}", "5,../../private.txt"]
    essays = read_zip(build_zip({"form.csv": "\n".join(["id,essay", *rows])}))
    assert get_texts(essays) == {**dict.fromkeys("0123", KITE), "4": None, "5": None}
    assert list(essays)[-1].error.startswith("class.zip/form.csv, ")
    assert (essays.columns, essays.paths) == (["id", "essay"], [Path("class.zip")])
    assert essays.notes == ["class.zip/form.csv: essays are read from 'essay', ids from 'id'."]


def test_error_for_table_in_zip_keeps_its_parameter():
    (essay,) = read_zip(build_zip({"t.csv": f"draft,final\n{BEES.replace(',', '')},{KITE}"}))
    assert essay.error.startswith("class.zip/t.csv")
    assert Parameter("text_column") in essay.error.parts


def test_zip_past_table_size_limit_is_refused():
    with pytest.raises(InputError, match="counting only the tables in it, is too large"):
        read_zip(set_declared_size(build_zip({"t.csv": "essay"}), archives.MAX_ARCHIVE_TABLE_BYTES + 1))


def set_declared_size(data, byte_count):
    data = bytearray(data)
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, byte_count)
    return bytes(data)


@pytest.mark.parametrize("is_nested", [False, True])
def test_zip_past_size_limit_is_refused(is_nested):
    data = set_declared_size(build_zip({"a.txt": BEES}), archives.MAX_ARCHIVE_BYTES + 1)
    with pytest.raises(InputError, match=r"class\.zip, unpacked, is too large"):
        read_zip(build_zip({"n.zip": data}) if is_nested else data)


def test_zip_entry_larger_than_declared_is_an_error():
    (essay,) = read_zip(set_declared_size(build_zip({"a.txt": BEES * 1000}), 100))
    assert essay.error.startswith("class.zip/a.txt is damaged")


@pytest.mark.parametrize("entry_count", [archives.MAX_ARCHIVE_ENTRIES + 1, 200_000])
def test_zip_past_entry_limit_is_refused_whatever_count_it_declares(entry_count):
    data = build_zip({"a.txt": ""})
    start, end = data.index(b"PK\x01\x02"), data.index(b"PK\x05\x06")
    end_record = bytearray(data[end:])
    struct.pack_into("<I", end_record, 12, (end - start) * entry_count)
    with pytest.raises(InputError, match="too many entries"):
        read_zip(data[:start] + data[start:end] * entry_count + end_record)


def test_extracted_entry_is_private_and_removed_on_interrupt(monkeypatch, temporary_root):
    modes = []

    def raise_interrupt(path):
        modes.append(path.parent.stat().st_mode & 0o777)
        raise KeyboardInterrupt

    monkeypatch.setattr(input_files, "read_document", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(read_zip(build_zip({"a.txt": BEES})))
    assert (modes, list(temporary_root.iterdir())) == ([0o700], [])


def test_receipt_past_html_tag_limit_is_an_error():
    (essay,) = read_directory({f"A_nq_{STAMP}.txt": build_receipt("Nora Quill (nq)", "<p>A</p>" * 30_000)})
    assert "HTML tags" in essay.error
