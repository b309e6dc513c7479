"""An hour of following 200 pull requests of one repository, against GitHub's rate limits.

The hub runs in this process on a clock that we advance, so the hour takes about a minute.
"""

import asyncio
import itertools
import json
from email.utils import formatdate
from functools import partial
from statistics import median

from structlog.testing import capture_logs

from bench import report
from gateway.forge.github.forge import GitHubForge
from gateway.forge.github.gh import Response
from gateway.model.forge import PullRequestLink
from gateway.model.publishing import Published
from tests.forge.github_rig import GitHubRig
from tests.forge.rigs import ACCOUNT, WRITER
from tests.hub.harness.chat import Chat
from tests.hub.harness.clock import DAY, MINUTE, ManualClock
from tests.hub.harness.hub import Hub
from tests.hub.harness.runner import ScriptedRunner
from tests.standins.github import TOKEN, GitHubStandIn
from tests.standins.github_limits import POINTS_A_MINUTE, REQUESTS_AN_HOUR
from tests.standins.github_world import HOST, SERVER

BUSY_SHARE = 0.1
REQUESTS_FOR_EACH_GH = 25  # a process for every request would take many minutes
MINUTES_BETWEEN_MERGES = 10  # each changes the ETag of every pull request in the repository
MINUTES_BETWEEN_RESTARTS = 4
MINUTES_WITHOUT_EVENTS = 20  # at the end, so that the last one can be told


async def measure(stage):
    count = stage.size(200, 20)
    hours = (
        ("all just pushed", count, False),
        ("a tenth just pushed", count // 10, False),
        (f"a restart every {MINUTES_BETWEEN_RESTARTS} minutes", count // 10, True),
    )
    for label, just_pushed, with_restarts in hours:
        folder = stage.folder("following")
        clock = ManualClock()
        with GitHubStandIn(folder / "github", ACCOUNT, clock) as github, capture_logs():
            team = Team(folder, clock, github)
            try:
                await team.publish(count, just_pushed)
                await team.work(stage.size(60, 25), with_restarts)
            finally:
                await team.hub.close()

        work = f"Following {count} pull requests, {label}"
        used = github.allowance
        if used.refused:
            raise RuntimeError(f"{work}: GitHub refused {used.refused} requests")
        yield _below(f"{work}: counted requests an hour", used.most_in_an_hour, REQUESTS_AN_HOUR)
        yield _below(f"{work}: points a minute", used.most_points_in_a_minute, POINTS_A_MINUTE)
        yield report.Row(f"{work}: all requests", f"{used.made:,}", f"by `gh`: {team.by_gh:,}")
        delays = team.delays()
        figure = f"{median(delays):.0f} s, and at most {max(delays):.0f} s"
        yield report.Row(f"{work}: until a busy one's thread hears", figure)


def _below(work, figure, limit):
    return report.Row(work, f"{figure:,}", target=f"below {limit:,}", met=figure < limit)


class Team:
    def __init__(self, folder, clock, github):
        self.by_gh = 0  # how many requests went through the real program
        self._clock = clock
        self._github = github
        self._rig = GitHubRig(github)
        self._project = self._rig.new_project()
        with self._rig.repository(self._project) as repository:
            # The stand-in would run git for each request, to look for pushes. `_commit` tells it.
            repository.notice_pushes()
            repository.notice_pushes = lambda: None
        self._chat = Chat(clock)
        self._runner = ScriptedRunner(clock)
        self._busy = []
        self._events = {}  # when each happened, by a text that its notice must hold
        self._requests = itertools.count()

        self.hub = Hub(folder, clock, self._chat, self._runner)
        self._connect()

    def _connect(self):
        """A new forge has nothing cached, and has counted nothing."""
        self.hub.forge = GitHubForge(SERVER, self._github.environ, self._clock)
        gh = self.hub.forge._api._gh
        self._send_through_gh = gh.send
        gh.send = self._send
        gh.require_login = partial(self._with_clock_stopped, gh.require_login)

    async def publish(self, count, just_pushed):
        """The others are pushed a day earlier. Following starts cold, as after a restart."""
        await self.hub.start(pr_follow="off", session_scope="thread")
        pushes = []
        for number in range(count):
            if number == count - just_pushed:
                await self._clock.leap(DAY)
            pushes.append(self._open_pull_request(f"threadhand/change-{number}"))
            self._runner.outcome = {"published": pushes[-1]}
            await self._chat.say("Publish it.")
        self._busy = pushes[-int(count * BUSY_SHARE) :]
        await self.hub.restart(pr_follow="notify")

    def _open_pull_request(self, branch):
        with self._rig.repository(self._project) as repository:
            commit = self._commit(repository, branch)
            pull = repository.open_pull(ACCOUNT, repository, branch, "main", "A change")
            pull.head = commit
            repository.add_run(repository.add_suite(commit), "tests", "success")
        link = PullRequestLink(self._project, pull.number)
        return Published(branch=branch, base="main", commit=commit, pull_request=link, is_new=True)

    def _commit(self, repository, branch):
        commit = repository.git("commit-tree", "-p", "main", "-m", branch, "main^{tree}")
        repository.git("update-ref", f"refs/heads/{branch}", commit)
        repository.branches[branch] = commit
        repository.pushed_at = repository.world.now()
        return commit

    async def work(self, minutes, with_restarts):
        """In each minute one busy pull request gets a review, and another a red check."""
        busy = itertools.cycle(self._busy)
        for minute in range(minutes):
            await self._clock.advance(MINUTE / 2)
            if minute < minutes - MINUTES_WITHOUT_EVENTS:
                lines = [("README.md", 1, self._new_event())]
                self._rig.review(next(busy).pull_request, WRITER, "COMMENT", lines=lines)
                self._rig.fail_job(self._project, next(busy).branch, self._new_event(), "An error")
            if minute % MINUTES_BETWEEN_MERGES == 0:
                with self._rig.repository(self._project) as repository:
                    self._commit(repository, "main")
            if with_restarts and minute % MINUTES_BETWEEN_RESTARTS == 0:
                self._connect()
                await self.hub.restart()
            await self._clock.advance(MINUTE / 2)

    def _new_event(self):
        text = f"EVENT {len(self._events)} HAPPENED"
        self._events[text] = self._clock.now()
        return text

    def delays(self):
        """In seconds. Raises unless each event was told exactly once."""
        delays = []
        for text, happened_at in self._events.items():
            notices = [post for post in self._chat.posts() if text in post.text]
            if len(notices) != 1:
                raise RuntimeError(f"{text} was told {len(notices)} times")
            delays.append((self._chat.messages[notices[0].id].at - happened_at) / 1e6)
        return delays

    async def _send(self, request):
        """A log's address is a redirection, which only `gh` follows."""
        if next(self._requests) % REQUESTS_FOR_EACH_GH and not request.is_for_log:
            return self._send_directly(request)
        self.by_gh += 1
        return await self._with_clock_stopped(self._send_through_gh, request)

    async def _with_clock_stopped(self, function, *arguments):
        work = asyncio.ensure_future(function(*arguments))
        self._clock.work_on_threads.add(work)
        try:
            return await work
        finally:
            self._clock.work_on_threads.remove(work)

    def _send_directly(self, request):
        headers = {"Host": HOST, "Authorization": f"token {TOKEN}", "If-None-Match": request.etag}
        with self._github.lock:
            answer = self._github.answer(request.method, f"/{request.path}", headers, b"")
        answered = {name.lower(): str(value) for name, value in answer.headers.items()}
        answered["date"] = formatdate(self._github.world.now(), usegmt=True)
        return Response(answer.status, answered, json.dumps(answer.body).encode())
