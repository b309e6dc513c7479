"""Holds what is in chat at the end against what was asked, and looks for processes left over."""

import itertools
from collections import defaultdict
from contextlib import suppress

import psutil

from tests.e2e.chaos.agent import ANSWER
from tests.e2e.harness import alive

_NOTICE = "could not be posted"


def judge_answers(tally, chats, requests, continued):
    """`continued` has the ids of the messages that waited for a person: later ones may pass."""
    asked, posted = defaultdict(list), defaultdict(list)
    for request in requests:
        asked[request.place].append(request)
    for chat in chats:
        for post in chat.posts():
            posted[chat.name, post.channel, post.thread].append(post.text)
    for place in asked.keys() | posted.keys():
        _judge_place(tally, place, asked[place], posted[place], continued)


def _judge_place(tally, place, requests, texts, continued):
    numbers = {request.task.number for request in requests}
    found = []  # (number, part), in the order of the posts
    for text in texts:
        found += [(int(number), int(part)) for number, part in ANSWER.findall(text)]
        if _NOTICE not in text:
            continue
        if undeliverable := [request for request in requests if _is_undeliverable(request)]:
            found.append((undeliverable[0].task.number, 0))
        else:
            tally.fail("false notices", f"{place}: {text}")

    for number in {number for number, _ in found} - numbers:
        tally.fail("doubled", f"the answer to request{number} is in {place}, where nobody asked")
    for request in requests:
        task = request.task
        copies = [found.count((task.number, part)) for part in task.parts]
        if min(copies) == 0:
            others = [text[:200] for text in texts if not ANSWER.search(text)]
            tally.fail("lost", f"{task.text} in {place}, whose last other posts are {others[-3:]}")
        if max(copies) > 1:
            tally.fail("doubled", f"{task.text} in {place}")

    may_be_late = {request.task.number for request in requests if request.message.id in continued}
    for earlier, later in itertools.combinations(dict.fromkeys(found), 2):
        is_excused = later[0] in may_be_late and later[0] != earlier[0]
        if earlier > later and not is_excused:
            tally.fail("out of order", f"{earlier} came before {later} in {place}")


def _is_undeliverable(request):
    poison = request.chat.poisons.get(request.task.number)
    return poison and poison.in_every_form


def end_orphans(tally, descendants, workspace):
    """A process that has left its daemon's tree is known by the directory that it works in."""
    strays = [
        process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(workspace)
    ]
    for orphan in filter(alive, {*descendants, *strays}):
        with suppress(psutil.NoSuchProcess):
            tally.fail("orphans", " ".join(orphan.cmdline())[:200])
            orphan.kill()
