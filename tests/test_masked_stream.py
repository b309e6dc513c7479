import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.masking import Masker

SECRET = "pässword-hunter2"
TOKEN = "ghp_" + "a1" * 18
KEY = "-----BEGIN PRIVATE KEY-----\n" + ("A" * 64 + "\n") * 50 + "-----END PRIVATE KEY-----"
FILLER = b"ordinary words\n" * 1200  # more than the stream holds back


def streamed(masker, chunks):
    stream = masker.stream()
    return b"".join([*map(stream.add, chunks), stream.finish()]), stream.has_masked


def whole(masker, data):
    return masker.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@pytest.mark.parametrize("secret", [SECRET, TOKEN, KEY])
def test_a_secret_is_masked_once_wherever_a_chunk_ends(secret):
    masker = Masker([SECRET])
    data = FILLER + secret.encode() + b" " + FILLER
    expected = whole(masker, data)
    assert expected.count(b"[secret]") == 1
    # Inside the secret, and where the part that is held back begins inside it.
    for start in (len(FILLER), len(FILLER) + 16_384):
        for cut in (*range(start - 1, start + 20), start + len(secret) - 1):
            assert streamed(masker, [data[:cut], data[cut:]]) == (expected, True)


@settings(deadline=None, max_examples=30)
@given(
    pieces=st.lists(
        st.sampled_from([FILLER, SECRET.encode(), TOKEN.encode(), b" ", b"\xff", "é€".encode()]),
        max_size=12,
    ),
    size=st.integers(5_000, 40_000),
)
def test_a_stream_gives_what_the_whole_would(pieces, size):
    masker, data = Masker([SECRET]), b"".join(pieces)
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    expected = whole(masker, data)
    assert streamed(masker, chunks) == (expected, expected != data)


def test_nothing_shows_of_a_file_that_is_all_secrets():
    data = SECRET.encode() * 10_000
    chunks = [data[at : at + 30_001] for at in range(0, len(data), 30_001)]
    masked, _ = streamed(Masker([SECRET]), chunks)
    assert masked.replace(b"[secret]", b"") == b""
