"""A file keeps its name in any script, on its way to an agent and back."""

import unicodedata

import pytest

from gateway.host.agent.attachments import save_uploads
from gateway.model.quotation import plain_name
from gateway.model.runner import File
from gateway.model.shared_files import shared_name
from gateway.text import printable_path

NAMES = [
    "रिपोर्ट.csv",
    "வருடாந்திர_விற்பனை_அறிக்கை_இறுதிப்_பதிப்பு.csv",
    "รายงานที่หนึ่ง.pdf",
    "گزارش\u200cها.txt",
    "അവന്\u200d.txt",
    "བོད་ཡིག.txt",
    "売上・葛\U000e0100城「案」.xlsx",
    unicodedata.normalize("NFD", "Việt_한글_résumé.doc"),
    "👩🏽\u200d💻❤\ufe0f\u200d🔥1\ufe0f\u20e3\U0001fa77.png",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f.png",
]


def saved_as(name, folder):
    (saved,) = save_uploads([File(name, b"data")], folder).saved
    assert saved.path.parent == folder
    return saved.path.name.removeprefix("1-")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_survives(name, tmp_path):
    assert saved_as(name, tmp_path) == printable_path(name) == name
    shared = shared_name(name, "प्रिया", by_guest=False)
    assert saved_as(shared, tmp_path) == f"shared-by-प्रिया--{name}"


@pytest.mark.parametrize(
    ("name", "inbound", "outbound"),
    [
        ("../../a b", "_.._a_b", "../../a b"),
        ("..", "file", ".."),
        ("．．／a∕b\\c", "_a_b_c", "．．／a∕b\\c"),
        ("é\u202egnp.exe", "é_gnp.exe", "é?gnp.exe"),
        ("a\u2066\u200f\u061cb", "a_b", "a???b"),
        ("a\u200db\ufe0f\u3164", "a_b_", "a?b??"),
        ("é\u200d\u200d\ufe00\ufe01", "é\u200d_", "é\u200d???"),
        ("é\U000e0061\U000e007f", "é_", "é??"),
        ("$(a)`b`\n\0\u2028c", "_a_b_c", "$(a)?b????c"),
        ("9.41\u202fAM.png", "9.41_AM.png", "9.41\u202fAM.png"),
    ],
)
def test_tricks_do_not(name, inbound, outbound, tmp_path):
    assert (saved_as(name, tmp_path), printable_path(name)) == (inbound, outbound)


def test_the_longest_shared_name_keeps_its_mark_and_its_extension(tmp_path):
    name = saved_as(shared_name("रि" * 200 + ".csv", "प्रिया" * 20, by_guest=True), tmp_path)
    assert name.startswith("shared-by-guest-") and name.endswith("रि.csv")


def test_a_persons_name_survives_too():
    assert plain_name("/प्रिया\u202e शर्मा") == "प्रिया शर्मा"
