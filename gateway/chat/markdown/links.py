"""Links to local files, as names. In chat they lead nowhere, and give the server's paths away."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote

from gateway.chat.markdown.dialect import code_spans
from gateway.text import code, printable_path

_LINK = re.compile(
    r"""
    !? (?<!\\) \[ (?P<label> (?: \\. | [^\[\]\\] | \[ [^\[\]]*+ \] )*+ ) \]
    \( (?: < (?P<angled> [^<>]++ ) > | (?P<bare> (?: [^\s()<] | \( [^\s()]*+ \) )++ ) )
    (?: [ ] "[^"]*+" )? \)
    """,
    re.VERBOSE,
)
_AUTOLINK = re.compile(r"(?<!\\)<((?:file:|vscode://file|sandbox:)[^\s<>]*+)>", re.IGNORECASE)
_DEFINITION = re.compile(  # of a reference, such as the `r` in `[the app][r]`
    r"""
    (?P<start> [> ]*+ \[ [^\[\]]++ \] ) : [ \t]*+
    (?: < (?P<angled> [^<>]++ ) > | (?P<bare> \S++ ) )
    (?: [ \t]++ ["'(] .* )? [ \t]*+
    """,
    re.VERBOSE,
)
_MAY_HOLD_LINK = re.compile(r"\][(:]|<[fvs]", re.IGNORECASE)
_ABSOLUTE = re.compile(r"file:|vscode://file|sandbox:|~?/(?!/)|[a-z]:[\\/]", re.IGNORECASE)
_RELATIVE = re.compile(r"(?!//|tel:|sms:|[!@])[^:#!]*+(?::\d[\d:-]*+)?(?:#.*)?", re.IGNORECASE)
_LINES = re.compile(r"(?::|#L)(?P<first>\d++)(?:[:C]\d++)?(?:-L?(?P<last>\d++)(?:[:C]\d++)?)?$")
_END_OF_AN_EXPRESSION = re.compile(r"[\w\])]", re.ASCII)


def without_local_links(text: str) -> str:
    """For text that holds no code block. `[app.py](/srv/app.py#L12)` becomes `app.py:12`."""
    if not _MAY_HOLD_LINK.search(text):
        return text
    return "\n".join(map(_line_without_local_links, text.split("\n")))


def _line_without_local_links(line: str) -> str:
    if not _MAY_HOLD_LINK.search(line):
        return line
    if definition := _DEFINITION.fullmatch(line):
        target = definition["angled"] or definition["bare"]
        if _ABSOLUTE.match(target):  # without the colon it is text, and reads as a footnote
            return f"{definition['start']} {_as_name('', target)}"
    return _without_autolinks(_without_inline_links(line))


def _without_autolinks(line: str) -> str:
    parts = []
    position = 0
    for link in _AUTOLINK.finditer(_with_code_blanked(line)):
        parts += [line[position : link.start()], _as_name("", line[slice(*link.span(1))])]
        position = link.end()
    return "".join(parts) + line[position:]


def _without_inline_links(line: str) -> str:
    parts = []
    position = 0
    for link in _LINK.finditer(_with_code_blanked(line)):
        label = line[slice(*link.span("label"))]
        target = line[slice(*link.span("angled" if link["angled"] else "bare"))]
        # Such as handlers[name](event), which was never meant as a link.
        is_call = link.start() > 0 and _END_OF_AN_EXPRESSION.match(line, link.start() - 1)
        if _ABSOLUTE.match(target) or (_RELATIVE.fullmatch(target) and not is_call):
            parts += [line[position : link.start()], _as_name(label, target)]
            position = link.end()
    return "".join(parts) + line[position:]


def _with_code_blanked(line: str) -> str:
    """The line with a letter for each character of its code spans, where brackets are text."""
    characters = list(line)
    for span in code_spans(line):
        characters[span] = "x" * (span.stop - span.start)
    return "".join(characters)


def _as_name(label: str, target: str) -> str:
    """The file and its lines, after the label if that says anything more."""
    path, lines = _path_and_lines(target)
    if not path:  # a link to a heading
        return label
    named, labelled_lines = _path_and_lines(re.sub(r"^\*\*|\*\*$|[`\\]", "", label))
    lines = lines or labelled_lines
    shown = (PurePosixPath(path).name or path) if _ABSOLUTE.match(target) else path

    is_only_the_name = not named or f"/{path}".endswith(f"/{named.lstrip('/')}")
    if is_only_the_name and named and not _ABSOLUTE.match(named):
        shown = named
    name = code(printable_path(shown) + lines)
    return name if is_only_the_name else f"{label} ({name})"


def _path_and_lines(target: str) -> tuple[str, str]:
    """`a%20b.py#L3-L5` gives `a b.py` and `:3-5`."""
    lines = ""
    if found := _LINES.search(target):
        lines = f":{found['first']}-{found['last']}" if found["last"] else f":{found['first']}"
        target = target[: found.start()]
    path = unquote(target.partition("#")[0]).encode(errors="replace").decode()
    return path.replace("\\", "/").removeprefix("./").rstrip("/") or path, lines
