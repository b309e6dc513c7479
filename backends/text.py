"""Text and images, made fit to pass between a model and people."""


def clip(text: str, limit: int) -> str:
    """Keep both ends: one says what began, the other how it ended."""
    if len(text) <= limit:
        return text
    half = limit // 2
    left_out = len(text) - 2 * half
    return f"{text[:half]}\n[… {left_out:,} characters left out …]\n{text[len(text) - half :]}"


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
