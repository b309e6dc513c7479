"""Text and images, made fit to pass between a model and people."""

import re
from collections.abc import Sequence

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_NOTE_START = "\n[… "
_NOTE_END = " left out …]\n"

# Finds what `omission_note` wrote. A secret may have been cut in two there.
OMISSION_NOTE_PATTERN = re.compile(re.escape(_NOTE_START) + r"[\w, ]{1,40}" + re.escape(_NOTE_END))


def omission_note(count: int, unit: str) -> str:
    """Stands where the middle of a long text was taken out."""
    return f"{_NOTE_START}{count:,} {unit}{_NOTE_END}"


def clip(text: str, limit: int) -> str:
    """Keep both ends: one says what began, the other how it ended."""
    if len(text) <= limit:
        return text
    half = limit // 2
    note = omission_note(len(text) - 2 * half, "characters")
    return text[:half] + note + text[len(text) - half :]


def paragraphs(*parts: str) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(part for part in parts if part)


def decode_text(data: bytes, encodings: Sequence[str] = _ENCODINGS) -> str | None:
    """A file as any editor saves it. None if it is not text."""
    from charset_normalizer import from_bytes  # slow to import, and most starts do without

    decoded = from_bytes(data, cp_isolation=list(encodings)).best()
    return None if decoded is None else str(decoded)


def well_formed(text: str) -> str:
    """JSON and file names can both yield half a surrogate pair, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def image_type(head: bytes) -> str | None:
    """Go by content: vendors reject an image whose declared type is wrong."""
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if head.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if head.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    return None
