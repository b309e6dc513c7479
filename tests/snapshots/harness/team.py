"""A team in a chat. Whatever it does is written down, with all that the bot then shows."""

import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gateway.chat.slack.ids import is_dm
from tests.host.scripted import sh
from tests.hub.harness.chat import ALICE, GENERAL, Chat
from tests.hub.harness.forge import PROJECT
from tests.hub.harness.hub import Hub
from tests.hub.harness.platform import MemoryPlatform
from tests.hub.harness.runner import ScriptedRunner
from tests.hub.harness.seams import Post
from tests.snapshots.harness.agent import Agent
from tests.snapshots.harness.forge import ForgeWithRemote
from tests.snapshots.harness.screens import NAMES, app_home
from tests.snapshots.harness.transcript import Transcript, name_of

_STATUS_SECONDS = 5  # after which a turn has a status message
_REPOSITORY = """
    git init -q -b main; mkdir src
    echo 'total = price * count' > src/cart.py; echo 'A shop.' > README.md
    echo '*.log' > .gitignore
    git add .; git commit -qm 'Open the shop'
"""
_REMOTE = f"""
    git clone -q --bare . ../remote.git; git remote add origin {PROJECT.url}.git
    git config url."$(dirname "$PWD")/remote.git".insteadOf {PROJECT.url}.git
    git fetch -q; git remote set-head origin main
"""


class UnsplitPlatform(MemoryPlatform):
    """Keeps each reply whole, so that one run can be shown as either platform would split it."""

    def split(self, reply):
        whole = Post(
            reply.text,
            reply.footer,
            notify=reply.notify,
            also_notify=reply.also_notify,
            reply_to=reply.reply_to,
            buttons=reply.buttons,
            takes_words=reply.takes_words,
            title=reply.title,
            private_to=reply.private_to,
        )
        files = [Post("", file=file, private_to=reply.private_to) for file in reply.files]
        return [whole, *files] if reply.text or reply.footer or not files else files

    async def send(self, place, post, key):
        """A file leaves the spool once it is sent."""
        if post.file and post.file.path:
            post = replace(post, file=replace(post.file, data=Path(post.file.path).read_bytes()))
        return await super().send(place, post, key)


class Team:
    def __init__(self, root, clock, monkeypatch):
        self.root, self.clock, self.monkeypatch = root, clock, monkeypatch
        self.chat = Chat(clock)
        self.workers = ScriptedRunner(clock)  # they serve a hub that has no agent
        self.hub = Hub(root, clock, self.chat, self.workers)
        self.hub.forge = self.forge = ForgeWithRemote(clock, root / "remote.git")
        self.hub.platform_class = UnsplitPlatform
        self.hub.workspace = root / "shop"
        self.hub.workspace.mkdir()
        self.hub.agent = self.claude = Agent("claude")
        self.codex = Agent("codex")
        self.hub.other_agents = [self.codex]
        self.transcript = Transcript(root)
        self._place = GENERAL  # of the latest thing that someone did
        self._seen = {}  # the version of each post that was last written down, by its id
        self._threads = set()

    async def start(self, *, git=False, remote=False, **settings):
        if git or remote:
            self.sh(_REPOSITORY + (_REMOTE if remote else ""))
        environ = {"PATH": os.environ["PATH"], "HOME": str(self.root / "home")}
        await self.hub.start(environ=environ, worker_name="build-1", **settings)

    def sh(self, command):
        return sh(self.hub.workspace, command)

    @contextmanager
    def unprinted(self):
        """For the way to what a scene is about."""
        self.transcript.is_quiet = True
        yield
        self.transcript.is_quiet = False

    async def say(self, text, *steps, by=ALICE, place=GENERAL, **details):
        """The steps are what claude does about it."""
        if steps:
            self.claude.will(*steps)
        where = "" if place == GENERAL else f", in {name_of(place)}"
        if details.get("is_private"):
            where += ", by slash command"
        if not details.get("mention", True):
            where += ", without a mention"
        attached = "".join(f" (with {file.name})" for file in details.get("files", ()))
        self.transcript.event(f"{NAMES[by]}{where}: {text}{attached}")
        self._place = place
        message = await self.chat.say(text, by=by, place=place, **details)
        self._look()
        return message

    async def press(self, label, *, by=ALICE):
        """On the newest post that has had such a button."""
        post = self._post_with(label)
        self.transcript.event(f"{NAMES[by]} presses [{label}]")
        self._place = post.place
        if note := await self.chat.press(post, label, by=by):
            self.transcript.note(f"only {NAMES[by]} sees", note)
        self._look()

    def _post_with(self, label):
        return next(
            post
            for post in reversed(self.chat.posted.values())
            if any(button.label == label for each in post.versions for button in each.buttons)
        )

    async def wait(self, seconds=_STATUS_SECONDS, words="a few seconds pass"):
        passing = self.clock.advance if seconds <= 30 else self.clock.leap
        await self.happens(words, passing(seconds))

    async def happens(self, words, action=None):
        self.transcript.event(f"({words})")
        if action:
            await action
        await self.clock.settle()
        self._look()

    async def finish(self):
        self.claude.go_on()
        await self.happens("the agent goes on")

    async def open_app_home(self, by=ALICE):
        self.transcript.event(f"{NAMES[by]} opens Slack's App Home")
        reply = await self.chat.connection.listener.overview(by, self.chat.dm_of(by))
        self.transcript.note("it shows", app_home(reply.text))

    def _look(self):
        for posted in self.chat.posted.values():
            post, earlier = posted.versions[-1], self._seen.get(posted.id)
            if post != earlier:
                self._seen[posted.id] = post
                self.transcript.post(self._heading(posted, earlier), post, posted.place, earlier)

    def _heading(self, posted, earlier):
        post, place = posted.versions[-1], posted.place
        heading = "bot"
        if earlier:
            heading = "the status becomes" if posted.is_status else "the post becomes"
        if place != self._place:
            heading += f", in {name_of(place)}"
        if post.private_to and not is_dm(place.channel):
            heading += ", privately"
        if place.thread and place not in self._threads:
            self._threads.add(place)
            if place != self._place:
                heading += f", which Discord names “{post.title}”"
        return heading
