"""Tells from its words alone what kind of message something is. The words are English."""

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
_THANKS = "(many )?(thanks|thank you|thx|ty|cheers)( a lot| so much| very much)?"
_PRAISE = "nice|cool|great|awesome|neat|wow|perfect|well done|(nice|good|great) (one|job|work)"
_PLEASANTRY = (
    f"{_THANKS}|{_PRAISE}|lol|(ha){{2,}}|me too|same|sorry|no worries|np"
    "|hi|hello|hey|(good )?(morning|night)|bye|see you|brb|omw|on my way"
    "|lunch|coffee|dinner|beer|drinks|anyone|all|everyone|folks"
)
_SMALL_TALK = re.compile(rf"(({_YES}|{_NO}|{_APPROVAL}|{_PLEASANTRY}) )+")
_ONLY_THANKS = re.compile(rf"(({_PRAISE}) )*({_THANKS}) (({_PRAISE}) )*")
_OPENS_WITH_YES_OR_NO = re.compile(rf"({_YES}|{_NO})[,.!]", re.IGNORECASE)
_HANDS_OVER = re.compile(
    r"(cc|fyi|ping|over to you|thoughts|any (ideas|thoughts)|wdyt|what do you think|do you agree) "
)
_MENTION = r"<(?:@|!subteam\^)[^<>]+>"  # of a person or a group, on either platform
_NAME_FIRST = re.compile(r"(?:(?:hi|hey|hello) )?@?(\w+),", re.IGNORECASE)
_NAME_LAST = re.compile(rf"(?P<before>.*?)(?P<name>(?:{_MENTION}[ ,]*)+|\b\w+)[ .!?]*", re.DOTALL)
_AGREES = re.compile(rf"(^| )({_YES}|{_APPROVAL}) ")
_LEAD_IN = "also|and|but|now|then|just|please|(can|could|would|will) you"
_WORK = (
    "add|build|bump|change|check|commit|convert|cover|create|debug|delete|document|drop|explain"
    "|find|fix|handle|implement|include|keep|list|make|merge|move|push|rebase|refactor|remove"
    "|rename|replace|rerun|revert|review|rewrite|run|set|show|split|summari[sz]e|switch|test|try"
    "|undo|update|upgrade|use|write"
)
_ORDER = re.compile(rf"(({_YES}|{_NO}|{_APPROVAL}|{_PLEASANTRY}|{_LEAD_IN}) )*({_WORK}) \S")
_ASKS_OR_OFFERS = re.compile(r"[?？]|let me know|if you|say the word|I can\b", re.IGNORECASE)
_LONGEST_SMALL_TALK_CHARS = 200
_END_OF_ANSWER_CHARS = 400


def is_only_emoji(text: str) -> bool:
    rest, count = _EMOJI.subn("", text)
    return count > 0 and not rest.strip(" \n\xa0.!")


def is_small_talk(text: str) -> bool:
    """Such as "lunch?" or "ok, thanks 🙂". One other word makes it a request."""
    return len(text) <= _LONGEST_SMALL_TALK_CHARS and bool(_SMALL_TALK.fullmatch(_words(text)))


def is_only_thanks(text: str) -> bool:
    return is_small_talk(text) and bool(_ONLY_THANKS.fullmatch(_words(text)))


def is_yes_or_no_with_more(text: str) -> bool:
    """Such as "sure, at noon", but not "yes, and add tests"."""
    return bool(_OPENS_WITH_YES_OR_NO.match(text)) and not is_order(text)


def names_called(text: str) -> set[str]:
    """The mentions, and the words in lower case, that stand where one calls a person by name."""
    names = {first[1].lower()} if (first := _NAME_FIRST.match(text)) else set()
    is_short = len(text) <= _LONGEST_SMALL_TALK_CHARS
    if is_short and (last := _NAME_LAST.fullmatch(_EMOJI.sub("", text))):
        before, name = last["before"], last["name"]
        is_set_off = is_mention(name) and before.rstrip().endswith(",")
        ends_a_list = bool(re.search(_MENTION, before))
        says_nothing_else = is_small_talk(before) or _HANDS_OVER.fullmatch(_words(before))
        if says_nothing_else or (is_set_off and not ends_a_list):
            names.add(name.lower())
    return names


def is_mention(name: str) -> bool:
    return name.startswith("<")


def first_name(name: str) -> str:
    return _words(name).partition(" ")[0]


def agrees(small_talk: str) -> bool:
    return bool(_AGREES.search(_words(small_talk)))


def has_thumbs_up(text: str) -> bool:
    return bool(_AGREEING_EMOJI.search(text))


def is_order(text: str) -> bool:
    """Such as "also add tests", or "nice, can you make it faster?"."""
    return bool(_ORDER.match(_words(text[:_LONGEST_SMALL_TALK_CHARS])))


def is_question(text: str) -> bool:
    return _EMOJI.sub("", text).rstrip().endswith(("?", "？"))


def asks_or_offers(answer: str) -> bool:
    """Whether an agent's answer ends with something to say yes to."""
    return bool(_ASKS_OR_OFFERS.search(answer[-_END_OF_ANSWER_CHARS:]))


def asks(answer: str) -> bool:
    return any(mark in answer[-_END_OF_ANSWER_CHARS:] for mark in "?？")


def _words(text: str) -> str:
    """In lower case, each followed by one space."""
    return "".join(f"{word} " for word in _WORD.findall(_EMOJI.sub(" ", text).lower()))
