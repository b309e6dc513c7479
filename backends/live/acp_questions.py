"""Questions that come as a request for permission to call a tool, which is qwen-code's way."""

from __future__ import annotations

from backends.agents.spec import Json
from backends.types import Authorize, Question


def questions_in(call: Json) -> list[Json]:
    """Empty for an ordinary call."""
    match call:
        case {"_meta": {"qwenQuestions": list(questions)}}:
            return questions
        case {"_meta": {"toolName": "ask_user_question"}, "rawInput": {"questions": list(asked)}}:
            return asked
    return []


async def answer_questions(questions: list[Json], authorize: Authorize) -> Json:
    """What to add to the permission. Empty if a question went unanswered."""
    answers = {}
    for number, question in enumerate(questions):
        choices = tuple(option["label"] for option in question.get("options") or ())
        decision = await authorize(Question(question["question"], choices))
        if not decision.allowed:
            return {}
        answers[str(number)] = decision.text
    return {"answers": answers}
