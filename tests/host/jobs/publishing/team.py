"""One conversation with a checkout of its own, a hub's memory of it, and a reviewer."""

from dataclasses import replace

from gateway.model.publishing import Publishing
from gateway.model.runner import Job, Outcome, RepairTicket
from tests.host.scripted import ALLOW, CAPABLE, Scripted, sh, shell, spec
from tests.programs import program

BRANCH = "threadhand/work"
COMMIT = "git add -A; git commit -qm"
RED = RepairTicket(issue_id="ci-1", kind="check_failed", message="The tests fail.")
CONFLICT = RepairTicket(issue_id="conflict", kind="conflict", message="It conflicts with main.")


class Team:
    def __init__(self, host, repo, kind, **settings):
        self._host = host
        self._settings = settings
        self.repo = repo
        self.url = repo.parent / "remote.git"
        self.fields = {"worktree": True}
        if kind == "clone":
            program("bwrap")
            self._settings["sandbox"] = "bubblewrap"
            self.fields = {"within_boundary": True}
        self.agent = Scripted(capabilities=replace(CAPABLE, sandbox=True), title="Work")
        self.publishing = Publishing()
        self.runner = None
        self.cards = []  # of the latest run
        self.directory = ""

    async def restart(self):
        if self.runner:
            await self.runner.close()
        self.runner = await self._host(self.agent, **self._settings)

    def turn(self, text="", **fields):
        return spec(text, **{"publishing": self.publishing, **self.fields, **fields})

    async def run(self, turn, *steps, decision=ALLOW, meanwhile=None):
        """Texts among the steps are shell commands. `meanwhile` runs while the first card waits."""
        if not self.runner:
            await self.restart()
        self.agent.steps = [shell(step) if isinstance(step, str) else step for step in steps]
        cards = {}
        await self.runner.start(turn)
        async for update in self.runner.watch(turn.run_id):
            if isinstance(update, Outcome):
                break
            for request in update.requests:
                if meanwhile and not cards:
                    meanwhile()
                cards[request.id] = request.publish
                await self.runner.answer(turn.run_id, request.id, decision)
        assert not self.agent.steps, update.text
        self.cards = list(cards.values())
        self.directory = update.directory
        if pushed := update.published:
            self.publishing = replace(
                self.publishing, branch=pushed.branch, pull_request=pushed.pull_request
            )
        return update

    async def work(self, command, **fields):
        return await self.run(self.turn(**fields), command)

    async def pr(self, *steps, title="", decision=ALLOW, meanwhile=None, **fields):
        turn = self.turn(title, job=Job.PUBLISH, **fields)
        return await self.run(turn, *steps, decision=decision, meanwhile=meanwhile)

    async def ship(self, command, **fields):
        await self.work(command, **fields)
        outcome = await self.pr(**fields)
        assert outcome.published and not outcome.is_error, outcome.text
        return outcome

    def fix_turn(self, ticket=RED, is_covered=True, **fields):
        publishing = replace(self.publishing, is_covered=is_covered, covered_fixes=2)
        return self.turn("Fix it", job=Job.MEND, tickets=(ticket,), publishing=publishing, **fields)

    async def fix(self, *steps, decision=ALLOW, **fields):
        return await self.run(self.fix_turn(**fields), *steps, decision=decision)

    def reviewer(self, command, branch=BRANCH):
        """Runs the command on the branch, pushes that by force, and returns its commit."""
        script = f"""rm -rf other; git clone -q -b {branch} {self.url} other; cd other
            export GIT_AUTHOR_NAME=reviewer GIT_AUTHOR_EMAIL=reviewer@example.com
            export GIT_COMMITTER_NAME=reviewer
            {command}; git push -qf origin HEAD; git rev-parse HEAD"""
        return sh(self.repo.parent, script).split()[-1]

    def remote(self, arguments):
        return sh(self.repo.parent, f"git -C remote.git {arguments}")

    def tip(self):
        return self.remote(f"rev-parse {BRANCH}")

    def log(self):
        """The subjects of the branch's own commits, the oldest first."""
        return self.remote(f"log --reverse --topo-order --format=%s main..{BRANCH}").splitlines()

    def files(self):
        """Those that the pull request changes."""
        return self.remote(f"diff --name-only main...{BRANCH}").split()
