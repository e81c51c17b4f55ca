"""Encoding detection for whole texts and for streamed files."""

import re
import tracemalloc
from pathlib import Path

import pytest

from data_tat.encoding import decode_bytes, read_text_lines

ESSAY = (Path(__file__).parent / "files" / "essay.txt").read_text(encoding="utf-8")
SENTENCE = "We stood in line at the café, and I didn’t complain once."
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "mac-roman"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", [ESSAY, SENTENCE, "Plain ASCII text.\r\n"], ids=["essay", "sentence", "ascii"])
def test_decode_bytes_round_trips(text, encoding):
    assert decode_bytes(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("stray_byte", [b"\x92", b"\xe9", b"\xff"])
@pytest.mark.parametrize("text", [ESSAY, SENTENCE], ids=["essay", "sentence"])
def test_stray_byte_in_utf8_changes_only_one_character(text, stray_byte, encoding):
    decoded_text = decode_bytes(f"{text} ".encode(encoding) + stray_byte + b" End.")
    assert re.fullmatch(f"{re.escape(text)} . End.", decoded_text)


def test_undefined_cp1252_byte_does_not_select_mac_roman():
    assert decode_bytes(ESSAY.encode("cp1252") + b"\x9d") == ESSAY + "\x9d"


def test_valid_utf8_is_never_repaired():
    assert decode_bytes("I typed cafÃ© on purpose.".encode()) == "I typed cafÃ© on purpose."


@pytest.mark.parametrize("encoding", [encoding for encoding in ENCODINGS if encoding != "mac-roman"])
def test_read_text_lines_decodes_characters_after_long_ascii_prefix(tmp_path, encoding):
    lines = ["1,We waited for the bus.\r\n"] * 30_000 + [f"2,{SENTENCE}\r"] * 5_000 + ["3,Form feed\x0c\n", "4,End"]
    (tmp_path / "t.csv").write_bytes("".join(lines).encode(encoding))
    assert list(read_text_lines(tmp_path / "t.csv")) == lines


def test_read_text_lines_decodes_every_block_of_mac_roman_file(tmp_path):
    (tmp_path / "t.csv").write_bytes(ESSAY.encode("mac-roman") * 400)
    assert "".join(read_text_lines(tmp_path / "t.csv")) == ESSAY * 400


def test_read_text_lines_decodes_single_cp1252_row_in_ascii_file(tmp_path):
    lines = ["1,We waited for the bus.\n"] * 30_000 + [f"2,{SENTENCE}\n"]
    (tmp_path / "t.csv").write_bytes("".join(lines).encode("cp1252"))
    assert list(read_text_lines(tmp_path / "t.csv")) == lines


def test_read_text_lines_decodes_rows_appended_in_another_encoding(tmp_path):
    (tmp_path / "t.csv").write_bytes(ESSAY.encode() + ESSAY.encode("cp1252"))
    assert "".join(read_text_lines(tmp_path / "t.csv")) == ESSAY * 2


def test_read_text_lines_memory_does_not_grow_with_file_size(tmp_path):
    (tmp_path / "t.csv").write_bytes(ESSAY.encode() * 20_000)  # 30 MB
    next(read_text_lines(tmp_path / "t.csv"))  # loads the detector's models
    tracemalloc.start()
    try:
        assert sum(map(len, read_text_lines(tmp_path / "t.csv"))) == len(ESSAY) * 20_000
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
