"""An agent and a reviewer change one branch at random, and each push is checked for what it lost.

Every change has a name of its own, such as `theirs-3`: it is a file, or a line in `notes`, where
both sides write and so conflict.
"""

import itertools
import random

from tests.host.jobs.publishing.team import BRANCH, COMMIT, CONFLICT
from tests.host.scripted import Scripted, sh, shell

KEEP_BOTH_SIDES = "sed -i '/^[<=>]/d' notes"
HAS_A_COMMIT = 'test -n "$(git rev-list -1 HEAD ^origin/main)"'
FORK = "$(git merge-base HEAD origin/main)"
REBASE = "git rebase -q origin/main || git rebase --abort"
MERGE = f"git merge -q --no-edit %s || ({KEEP_BOTH_SIDES}; git commit -qam merge)"
COMMIT_ALL = "git add -A; git diff --cached --quiet || git commit -qm {name}"
AMEND = f"if {HAS_A_COMMIT}; then git add -A; git commit -q --allow-empty --amend {{how}}; fi"
DROP = f"if {HAS_A_COMMIT}; then git reset -q --hard HEAD^; fi"

AGENTS_MOVES = {
    "edit": "{change}",
    "commit": f"{{change}}; {COMMIT_ALL}",
    "amend": f"{{change}}; {AMEND.format(how='--no-edit')}",
    "reword": AMEND.format(how="-m {name}"),
    "rebase": f"{COMMIT_ALL}; git fetch -q; {REBASE}",
    "merge the base": f"{COMMIT_ALL}; git fetch -q; {MERGE % 'origin/main'}",
    "pull": f"{COMMIT_ALL}; git fetch -q; {MERGE % f'origin/{BRANCH}'}",
    "squash": f"git reset -q --soft {FORK}; {COMMIT_ALL}",
    "drop": f"{DROP}; {{change}}",
    "go back": "git reset -q --hard {earlier}; {change}",
    "start again": f"git reset -q --hard {FORK}; {{change}}",
}
REVIEWERS_MOVES = {
    "commit": f"{{change}}; {COMMIT} {{name}}",
    "delete": f"rm -f $(ls | grep -E '^(ours|theirs)-' | head -1); {COMMIT_ALL}",
    "merge the base": MERGE % "origin/main",
    "amend": f"{{change}}; {AMEND.format(how='--no-edit')}",
    "rebase": REBASE,
    "squash": f"git reset -q --soft {FORK}; {COMMIT_ALL}",
    "drop": f"{DROP}; {{change}}; {COMMIT} {{name}}",
}


class Resolver(Scripted):
    """Resolves each conflict that it is given, and takes no step of the script for that."""

    async def execute(self, request, on_event, authorize):
        if "Resolve the conflicts" in request.prompt:
            self.steps.insert(0, shell(KEEP_BOTH_SIDES))
        return await super().execute(request, on_event, authorize)


class Trial:
    def __init__(self, team, seed):
        team.agent = Resolver(capabilities=team.agent.capabilities, title="Work")
        self.team = team
        self.random = random.Random(seed)
        self.numbers = itertools.count(1)
        self.story = []  # for the message of a failure
        self.removed = set()  # the files that the reviewer has taken off the branch
        self.open_to_both = set()  # these may end up on the branch or not
        self.earlier_heads = []

    async def run(self, rounds):
        self.team.reviewer(f"seq 3 > notes; {COMMIT} notes", branch="main")
        await self.team.ship("git pull -q origin main; echo 1 > ours-0; echo ours-00 >> notes")
        for _ in range(rounds):
            self.earlier_heads.append(sh(self.team.directory, "git rev-parse HEAD"))
            for _ in range(self.random.randint(2, 6)):
                move = self.random.choices(
                    [self.agent_moves, self.reviewer_moves, self.base_moves], [4, 3, 1]
                )[0]
                move()
            await self.publish()

    def command(self, who, move, template):
        name = f"{who}-{next(self.numbers)}"
        is_line = self.random.random() < 0.25
        self.story.append(f"{name}: {move}{' (a line)' if is_line else ''}")
        change = f"echo {name} >> {'notes' if is_line else name}"
        return template.format(
            name=name, change=change, earlier=self.random.choice(self.earlier_heads)
        )

    def agent_moves(self):
        move = self.random.choice(list(AGENTS_MOVES))
        before = self.in_checkout()
        sh(self.team.directory, self.command("ours", move, AGENTS_MOVES[move]))
        if move == "pull":  # if the host never sees these on the remote, they count as ours
            self.open_to_both |= self.in_checkout() - before
        if move in ("go back", "pull"):  # its own git may have brought back a file
            self.open_to_both |= self.removed & self.in_checkout()
            self.removed -= self.open_to_both

    def reviewer_moves(self):
        move = self.random.choice(["commit", *REVIEWERS_MOVES])
        files, lines = self.on_remote()
        self.team.reviewer(self.command("theirs", move, REVIEWERS_MOVES[move]))
        files_now, lines_now = self.on_remote()
        of_branch = {name for name in files if not name.startswith("base-")}
        self.removed = (self.removed | of_branch) - files_now - self.open_to_both
        self.open_to_both |= lines - lines_now

    def base_moves(self):
        command = self.command("base", "commit", REVIEWERS_MOVES["commit"])
        self.team.reviewer(command, branch="main")

    def on_remote(self):
        files = self.team.remote(f"ls-tree --name-only {BRANCH}")
        return set(files.split()), set(self.team.remote(f"show {BRANCH}:notes").split())

    def in_checkout(self):
        return set(sh(self.team.directory, "ls; cat notes").split())

    async def publish(self):
        team = self.team
        ours = {name for name in self.in_checkout() if name.startswith("ours-")}
        tip, (files, lines) = team.tip(), self.on_remote()

        def meanwhile():
            nonlocal tip, files, lines
            if self.random.random() < 0.4:
                self.story.append("while the card waits:")
                self.reviewer_moves()
                tip, (files, lines) = team.tip(), self.on_remote()

        job = self.random.choice(["!pr", "!pr", "fix", "conflict"])
        if job == "!pr":
            self.story.append(job)
            outcome = await team.pr(meanwhile=meanwhile)
        elif job == "fix":
            step = self.command("ours", job, "{change}")
            ours.add(step.split()[1])
            outcome = await team.run(team.fix_turn(), step, meanwhile=meanwhile)
        else:
            self.story.append("fix of a conflict")
            outcome = await team.run(team.fix_turn(CONFLICT), meanwhile=meanwhile)
        self.story.append(f"-> {outcome.text}")

        story = "\n".join(self.story)
        ours -= self.removed | self.open_to_both
        assert not outcome.is_error, story
        assert not ours - self.in_checkout(), story
        if not outcome.published:
            assert team.tip() == tip, story
            return
        files_now, lines_now = self.on_remote()
        theirs = {name for name in files | lines if name.startswith("theirs-")}
        assert not (theirs | ours) - files_now - lines_now, story
        assert not self.removed & files_now, story
        assert not any(name.startswith("base-") for name in team.files()), story
        assert not any(line.startswith(("<", "=", ">")) for line in lines_now), story
        if team.remote(f"rev-list -1 {tip} ^{BRANCH}"):
            assert "forced push" in " ".join(team.cards[-1].remarks), story
