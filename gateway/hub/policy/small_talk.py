"""Tells from its words alone that a message asks nothing of an agent.

The words are English. Whatever is not recognised counts as a request, which is the cheaper mistake.
"""

from __future__ import annotations

import re

_EMOJI = re.compile(
    r"""
    <a?:\w+:\d+> | \[sticker:[^\]]*\]    # Discord's custom ones, and its stickers
    | :[a-z0-9_+'-]+:                    # by name, as Slack sends them
    | [\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]
    | [\u200d\ufe0f\U000e0020-\U000e007f]  # what joins and varies them
    """,
    re.VERBOSE,
)
_AGREEING_EMOJI = re.compile(r"[👍👌✅✔]|:(\+1|thumbsup|ok_hand|(white|heavy)_check_mark):")
_WORD = re.compile(r"[\w+']+")

_YES = "yes|yeah|yep|yup|sure|ok|okay"
_NO = "no|nope|nah"
_APPROVAL = r"lgtm|agreed|sounds good|looks good|works for me|\+1"
_PLEASANTRY = (
    "thanks|thank you|thx|ty|cheers|nice|cool|great|awesome|neat|wow|perfect|well done"
    "|(nice|good|great) (one|job|work)|lol|(ha){2,}|me too|same|sorry|no worries|np"
    "|hi|hello|hey|(good )?(morning|night)|bye|see you|brb|omw|on my way"
    "|lunch|coffee|dinner|beer|drinks|anyone|all|everyone|folks"
)
_SMALL_TALK = re.compile(rf"(({_YES}|{_NO}|{_APPROVAL}|{_PLEASANTRY}) )+")
_AGREES = re.compile(rf"(^| )({_YES}|{_APPROVAL}) ")
_OPENS_WITH_YES_OR_NO = re.compile(rf"\s*(yes|yeah|yep|yup|sure|{_NO})\s*([,.!]|$)", re.IGNORECASE)
_ASKS_OR_OFFERS = re.compile(r"[?？]|let me know|if you|say the word|I can\b", re.IGNORECASE)
_LONGEST_SMALL_TALK_CHARS = 200
_END_OF_ANSWER_CHARS = 400


def is_only_emoji(text: str) -> bool:
    rest, count = _EMOJI.subn("", text)
    return count > 0 and not rest.strip(" \n\xa0.!")


def is_small_talk(text: str) -> bool:
    """Such as "lunch?" or "ok, thanks 🙂". One other word makes it a request."""
    return len(text) <= _LONGEST_SMALL_TALK_CHARS and bool(_SMALL_TALK.fullmatch(_words(text)))


def agrees(small_talk: str) -> bool:
    return bool(_AGREES.search(_words(small_talk)))


def has_thumbs_up(text: str) -> bool:
    return bool(_AGREEING_EMOJI.search(text))


def opens_with_yes_or_no(text: str) -> bool:
    return bool(_OPENS_WITH_YES_OR_NO.match(text))


def is_question(text: str) -> bool:
    return _EMOJI.sub("", text).rstrip().endswith(("?", "？"))


def asks_or_offers(answer: str) -> bool:
    """Whether an agent's answer ends with something to say yes to."""
    return bool(_ASKS_OR_OFFERS.search(answer[-_END_OF_ANSWER_CHARS:]))


def _words(text: str) -> str:
    """In lower case, each followed by one space."""
    return "".join(f"{word} " for word in _WORD.findall(_EMOJI.sub(" ", text).lower()))
