import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.text import decode_text
from tests.programs import ROOT

SHORT_FILES = [
    "",
    "A=Müller",
    "OTTO is the name of our build robot.",
    "Sé “x”\r\n",
    "# 5 €\nDENY_RULES=Read(données/**)\n",
    "AGENT_BACKEND=echo\r\n\x1a",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_files_with_accents_are_read_as_they_were_written(encoding):
    for text in (*SHORT_FILES, (ROOT / ".env.example").read_text()):
        assert decode_text(text.encode(encoding)) == text


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_utf8_is_never_taken_for_anything_else(value):
    assert decode_text(f"SYSTEM_PROMPT={value}\n".encode()) == f"SYSTEM_PROMPT={value}\n"


def test_an_accent_at_the_end_of_a_long_file_counts():
    text = "# a comment\n" * 30_000 + "DENY_RULES=Read(données/**)\n"
    assert decode_text(text.encode()) == text


def test_a_file_that_looks_binary_is_read_as_utf8_or_not_at_all():
    text = "DENY_RULES=Read(données/**)\r\n\x1a"
    assert decode_text(text.encode()) == text
    assert decode_text(text.encode("cp1252")) is None


def test_an_image_is_not_text():
    assert decode_text(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1") is None
