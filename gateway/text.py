"""Text for people: Markdown that shows any text as it is, safe names, times and money."""

import html
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from difflib import get_close_matches

# Python calls these printable, yet they draw nothing: fillers, variation selectors and blanks.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U00016fe4\U0001d159\U000e0100-\U000e01ef]"
)
_UNUSUAL = re.compile(r"[^\t\n -~]")
_ENTITY = re.compile(r"&#?\w{1,32};", re.ASCII)
# What writing needs: a wider or unbreakable space, the selector of an emoji's form, and the
# joiners within emoji and within words of some scripts.
_NEEDED_IN_PROSE = re.compile(
    r"[\u00a0\u202f\u3000]"
    r"|(?<=[^\x00-\x7f])[\ufe0e\ufe0f]|\ufe0f(?=\u20e3)"
    r"|(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])"
)
# What a name needs though it draws nothing: after a visible character outside ASCII, one selector
# of its form and one joiner; the selector in a keycap; and the tags that spell a region's flag.
_SELECTORS = r"\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef"
_JOINERS = r"\u200c\u200d"
_NEEDED_IN_A_NAME = re.compile(
    rf"((?<=[^\x00-\x7f{_SELECTORS}{_JOINERS}])(?:[{_SELECTORS}][{_JOINERS}]?|[{_JOINERS}])"
    r"|\ufe0f(?=\u20e3)"
    r"|(?<=\U0001f3f4)[\U000e0061-\U000e007a]{5}\U000e007f)"
)
_EMOJI = re.compile(r"[\U0001f000-\U0001faff]")  # with those that are newer than this Python
# Letters, marks, numbers, symbols and punctuation, less quotation marks and mathematical signs.
_CATEGORIES_IN_A_NAME = ("L", "M", "N", "So", "Sk", "Sc", "Pc", "Pd", "Ps", "Pe", "Po")


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_~\[\]|#<])", r"\\\1", text)


def plain(name: str) -> str:
    """A name as one short line of text, whatever Markdown it holds."""
    return escaped(visible_prose(one_line(name, 80)))


def code(text: str) -> str:
    marks = _more_backticks_than_in(text, at_least=1)
    if "`" in text:
        return f"{marks} {text} {marks}"
    return f"{marks}{text}{marks}"


def fenced(text: str, language: str = "") -> str:
    fence = fence_for(text)
    lines = text.rstrip("\n")
    return f"{fence}{language}\n{lines}\n{fence}"


def fence_for(text: str) -> str:
    """A code fence that nothing in the text can close."""
    return _more_backticks_than_in(text, at_least=3)


def _more_backticks_than_in(text: str, at_least: int) -> str:
    longest = max((len(row) for row in re.findall("`+", text)), default=0)
    return "`" * max(at_least, longest + 1)


def visible(text: str) -> str:
    """Each character that does not show, or that reorders others, is written as an escape."""
    characters = set(text) - {"\t", "\n"}  # each is looked at once, since a diff can be long
    escapes = {ord(each): _shown(each) for each in characters if _shown(each) != each}
    return text.translate(escapes) if escapes else text


def visible_line(text: str) -> str:
    """As `visible`, but line breaks and tabs are escaped too."""
    return visible(text).replace("\n", r"\n").replace("\t", r"\t")


def visible_prose(markdown: str) -> str:
    """As `visible`, for Markdown: it checks HTML entities too, and leaves emoji whole."""

    def show_character(match: re.Match[str]) -> str:
        return match[0] if _NEEDED_IN_PROSE.match(match.string, match.start()) else _shown(match[0])

    def show_entity(match: re.Match[str]) -> str:
        spelled = html.unescape(match[0])
        is_harmless = visible(spelled) == spelled or _NEEDED_IN_PROSE.fullmatch(spelled)
        return match[0] if is_harmless else visible(spelled)

    return _ENTITY.sub(show_entity, _UNUSUAL.sub(show_character, markdown.replace("\r\n", "\n")))


def _shown(character: str) -> str:
    if character.isprintable() and not _BLANK.match(character):
        return character
    return character.encode("unicode_escape").decode()


def printable_path(path: str) -> str:
    """A file's name as valid text on one line, which can stand between backticks."""
    text = os.fsencode(path).decode(errors="replace").replace("`", "?")
    return _keep_in_name(text, _is_printable_in_a_path, "?")


def safe_name(name: str, *, also: str = "", gap: str = "_") -> str:
    """Keep a name's letters, digits and symbols in any script, and replace the rest with `gap`.

    A run of several unsafe characters becomes one `gap`. Of ASCII, only letters, digits, `_` and
    the characters of `also` are kept.
    """
    kept = _keep_in_name(name, lambda each: each in also or _is_writing(each), "\0")
    return re.sub("\0+", gap, kept)


def _keep_in_name(name: str, is_kept: Callable[[str], bool], replacement: str) -> str:
    parts = _NEEDED_IN_A_NAME.split(name)  # every second part is a match
    parts[::2] = [
        "".join(each if is_kept(each) else replacement for each in part) for part in parts[::2]
    ]
    return "".join(parts)


def _is_printable_in_a_path(character: str) -> bool:
    is_space = unicodedata.category(character) == "Zs"  # macOS names screenshots with a narrow one
    return _shown(character) == character or is_space or bool(_EMOJI.match(character))


def _is_writing(character: str) -> bool:
    # A wide slash, for one, is a true slash to a program that normalises names.
    if re.search(r"(?!\w)[\x00-\x7f]", unicodedata.normalize("NFKC", character)):
        return False
    is_in_names = unicodedata.category(character).startswith(_CATEGORIES_IN_A_NAME)
    return (is_in_names and _shown(character) == character) or bool(_EMOJI.match(character))


def short_commit(commit: str) -> str:
    return commit[:10]


def one_line(text: str, limit: int) -> str:
    beginning = text[: limit * 4]  # enough, even if most of it is white space
    line = " ".join(beginning.split())
    if len(line) <= limit and not text[len(beginning) :].strip():
        return line
    return line[: limit - 1] + "…"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 60:
        return f"{seconds:.0f} s"
    minutes, whole_seconds = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {whole_seconds} s".removesuffix(" 0 s")
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min".removesuffix(" 0 min")


def rough_duration(seconds: float) -> str:
    """Rounded to one unit, such as "5 min" or "3 days"."""
    minutes, hours = round(seconds / 60), round(seconds / 3600)
    if round(seconds) < 60:
        return f"{max(0, round(seconds))} s"
    if minutes < 120:
        return f"{minutes} min"
    return f"{hours} h" if hours < 48 else f"{round(hours / 24)} days"


def utc_time(moment: datetime) -> str:
    """With its day, for a text that may be read much later."""
    moment = moment.astimezone(UTC)
    return f"{moment.day} {moment:%b} at {moment:%H:%M} UTC"


def time_ahead(moment: datetime, now: datetime) -> str:
    """Such as "in 2 h 10 min, at 15:00 UTC", which a reader in any zone understands."""
    moment = moment.astimezone(UTC)
    hours, minutes = divmod(max(1, round((moment - now).total_seconds() / 60)), 60)
    days, hours = divmod(hours, 24)
    if days:
        parts = [(days, "day" if days == 1 else "days"), (hours, "h")]
    else:
        parts = [(hours, "h"), (minutes, "min")]
    wait = " ".join(f"{number} {unit}" for number, unit in parts if number)
    if moment.date() == now.astimezone(UTC).date():
        return f"in {wait}, at {moment:%H:%M} UTC"
    return f"in {wait}, on {utc_time(moment)}"


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    if 0 < usd < 0.1:
        return f"${usd:.4f}"
    return f"${usd:.2f}"


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The valid name that `word` most resembles, ignoring case. None if none is close enough."""
    by_lower_case = {name.lower(): name for name in valid}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None
