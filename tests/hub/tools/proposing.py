"""An agent that proposes schedules, for the tests of the tool, the card and the list."""

import json

from gateway.model.runner import ChatToolRequest

REMINDER = {"kind": "reminder", "text": "Call Sam", "at": "20m"}
TASK = {"kind": "task", "text": "Check the dependencies", "cron": "0 8 * * 1-5"}


class Proposer:
    def __init__(self, chat, runner):
        self._chat, self._runner = chat, runner
        self.results = []  # a `Decision` for each call
        answer = runner.answer

        async def record(run_id, request_id, decision):
            self.results.append(decision)
            await answer(run_id, request_id, decision)

        runner.answer = record

    async def call(self, arguments):
        """In the turn that is running. Returns the result."""
        request = ChatToolRequest(str(len(self.results)), "schedule", json.dumps(arguments))
        await self._runner.last.show(chat_requests=(request,))
        return self.results[-1]

    async def propose(self, arguments, **details):
        """In a turn of its own. Returns the card, if there is one."""
        earlier = self.cards()
        await self._chat.say("slow", **details)
        await self.call(arguments)
        await self._runner.last.finish("Please confirm.")
        return next((card for card in self.cards() if card not in earlier), None)

    async def add(self, arguments, **details):
        card = await self.propose(arguments, **details)
        presser = {"by": details["by"]} if "by" in details else {}
        assert await self._chat.press(card, "Confirm", **presser) == ""

    def cards(self):
        return [post for post in self._chat.posts() if "Confirm" in post.buttons]
