"""Text and images, made fit to pass between a model and people."""

import re

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NOTE_START = "[… "
_NOTE_END = " left out …]\n"

# Finds what `omission_note` wrote, so that masking can look for a secret that was cut in two there.
# The first line break is optional, since a text that began with it may have been stripped.
OMISSION_NOTE_PATTERN = re.compile(
    rf"\n?{re.escape(_NOTE_START)}[\w, ]{{1,40}}{re.escape(_NOTE_END)}"
)


def omission_note(count: int, unit: str) -> str:
    """The note that marks where the middle of a long text was taken out."""
    return f"\n{_NOTE_START}{count:,} {unit}{_NOTE_END}"


def clip(text: str, limit: int) -> str:
    """Cut a long text down to about `limit` characters, by replacing its middle with a note."""
    if len(text) <= limit:
        return text
    half = limit // 2
    note = omission_note(len(text) - 2 * half, "characters")
    return text[:half] + note + text[len(text) - half :]


def paragraphs(*parts: str) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(part for part in parts if part)


def decode_text(data: bytes) -> str | None:
    """Decode a file in any of the encodings that editors use. None if it is not text."""
    # Not charset-normalizer, which takes some valid UTF-8 for Windows-1252.
    import chardet  # slow to import, and not every start reads a file

    detected = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    text = data.decode(detected["encoding"] or "utf-8", errors="replace")
    # It names no encoding for what looks binary, such as a short file with a control character.
    is_garbled = not detected["encoding"] and "\N{REPLACEMENT CHARACTER}" in text
    return None if is_garbled or "\0" in text else text


def well_formed(text: str) -> str:
    """The text with any half of a surrogate pair replaced, since UTF-8 cannot encode one.

    Both JSON and file names can yield such a half.
    """
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def image_type(head: bytes) -> str | None:
    """The media type of an image, from its first bytes. None if it is not a known kind.

    A declared type is not trusted, since vendors reject an image whose type is wrong.
    """
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if head.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if head.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    return None
