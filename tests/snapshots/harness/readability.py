"""What no message may hold. It is checked as it is sent, before anything is made repeatable."""

import re

from gateway.model.chat import MAX_FOOTER

_OUR_IDS = r"U(?:ALICE|BOB1|CAROL|GUEST|BOT1)|SDEVELOPERS|C(?:GENERAL|RANDOM)|D(?:ALICE|BOB1|CAROL)"
_OTHER_IDS = r"session-\d+|[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f]{4}-\S+"
_IN_ANY_TEXT = {
    "raw JSON": r"""[{\[]\s*["'][\w-]+["']\s*:""",
    "a raw id": rf"(?i)\b(?:{_OUR_IDS}|{_OTHER_IDS})\b",
    "an internal name": (
        r"\b(?:[A-Z]\w+(?:Error|Exception)|Traceback|None|[A-Z][a-z]+[A-Z]\w+\.[A-Z_]+)\b"
        r"|\bmcp__\w+|\b(?:gateway|backends)[./]\w+|<\w+ object"
    ),
    "a word of our own": r"(?i)\b(?:forge|daemon|hub|outbox|spool|diffstat|th(?:is|e) host)\b",
}
_SNAKE_CASE = re.compile(r"(?<![\w/.])[a-z]+(?:\\?_[a-z]+)+(?![\w/]|\.\w)")
_MARKDOWN = re.compile(r"(?<![/\w])\*\*\w|`|\\[^\w\s]|\]\(|^#{1,6} |\|\s*-{3}", re.MULTILINE)

_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_LINK_TARGET = re.compile(r"https://[^\s)]+")
# An id goes into a setting, or names for the operators what they will look for in the settings.
_ID_TO_COPY = re.compile(rf"add `?(?:{_OUR_IDS})`? to|(?:channel|user) `?(?:{_OUR_IDS})`?")
_COMMAND_TO_PASTE = re.compile(r"\A(?:@\w+ )?Continue in a terminal on .*", re.DOTALL)


def faults_of_text(text, our_folder, beside=""):
    """A name is no raw code if the text, or the Markdown `beside` it, marks it as code."""
    marked = " ".join(_CODE.findall(f"{text}\n{beside}"))
    text = _COMMAND_TO_PASTE.sub("", text)
    faults = ["an absolute path of ours"] if str(our_folder) in text.replace("\\", "") else []
    text = _ID_TO_COPY.sub("", _LINK_TARGET.sub("", text))
    for fault, pattern in _IN_ANY_TEXT.items():
        faults += [f"{fault}: {found}" for found in re.findall(pattern, text)]
    codes = [found for found in _SNAKE_CASE.findall(text) if found not in marked]
    return faults + [f"a raw code: {found}" for found in codes]


def faults_of_post(post, screen, our_folder):
    """`screen` is what one platform shows of the post."""
    faults = []
    for shown in screen:
        for text in (shown.text, shown.small_print, *shown.buttons):
            faults += faults_of_text(text, our_folder, beside=post.text)
        faults += faults_of_text(shown.notification, our_folder, beside=post.text)
        if found := _MARKDOWN.search(shown.notification):
            faults.append(f"Markdown in the notification: {found[0]}")
    if len(post.footer) >= MAX_FOOTER:  # one of just that length has been cut by the hub
        faults.append("the small print is cut off")
    labels = [label for shown in screen for label in shown.buttons]
    for button in post.buttons:
        is_whole = not button.label.endswith("…") and any(button.label in each for each in labels)
        if not is_whole and button.label.removesuffix("…") not in post.text:
            faults.append(f"a label is cut off: {button.label}")
    return faults
