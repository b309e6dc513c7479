"""A form from an MCP server or an ACP agent, put to people as questions."""

import pytest

from backends.cli.forms import fill_form
from backends.types import Decision, PermissionOption, Question

DECLINED = {"action": "decline"}
SIZES = {"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]}
TITLED = [{"const": "a", "title": "Salt, coarse"}, {"const": "b", "title": "Oil"}]
TOPPINGS = {"type": "array", "items": {"enum": ["ham", "egg", "kale"]}, "maxItems": 2}


class Person:
    """Gives these answers in turn. None is a press of Deny."""

    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, question):
        self.asked.append(question)
        answer = self.answers.pop(0)
        option = PermissionOption.DENY if answer is None else PermissionOption.ALLOW
        return Decision(option, answer or "")


def form(optional=(), **fields):
    required = [name for name in fields if name not in optional]
    return {
        "message": "Your order",
        "requestedSchema": {"properties": fields, "required": required},
    }


def accepted(**content):
    return {"action": "accept", "content": content}


@pytest.mark.parametrize(
    ("field", "answer", "value"),
    [
        ({"type": "string"}, "Ada", "Ada"),
        ({"type": "string", "format": "date"}, "2026-02-28", "2026-02-28"),
        (SIZES, "Large", "l"),
        (SIZES, " small ", "s"),
        ({"type": "string", "oneOf": TITLED}, "Oil", "b"),
        ({"type": "integer", "enum": [1, 2]}, "2", 2),
        (TOPPINGS, "egg", ["egg"]),
        (TOPPINGS, "Ham, egg", ["ham", "egg"]),
        ({"type": "array", "items": {"anyOf": TITLED}}, "Salt, coarse", ["a"]),
        ({"type": "array", "items": {"type": "integer"}}, "1, 2", [1, 2]),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "boolean"}, "no", False),
        ({"type": "integer"}, "-3", -3),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": ["number", "null"]}, "2", 2),
    ],
)
async def test_an_answer_becomes_a_value_of_the_fields_type(field, answer, value):
    reply = await fill_form(form(item=field), Person(answer))
    assert reply == accepted(item=value)
    assert type(reply["content"]["item"]) is type(value)


@pytest.mark.parametrize(
    ("field", "wrong", "why", "right"),
    [
        ({"type": "integer"}, "2.5", "whole number", "2"),
        ({"type": "number"}, "nan", "a number", "1"),
        ({"type": "number", "minimum": 1}, "0", "at least 1", "1"),
        ({"type": "integer", "maximum": 9}, "10", "at most 9", "9"),
        ({"type": "string", "minLength": 3}, "ab", "at least 3 characters", "abc"),
        ({"type": "string", "format": "email"}, "ada", "email address", "ada@example.com"),
        ({"type": "string", "format": "date"}, "tomorrow", "2026-01-31", "2026-02-01"),
        ({"type": "boolean"}, "perhaps", "Yes, No", "Yes"),
        (SIZES, "Huge", "Small, Large", "Small"),
        (TOPPINGS, "ham, egg, kale", "at most 2", "ham"),
    ],
)
async def test_an_answer_that_does_not_fit_is_asked_again_with_why(field, wrong, why, right):
    person = Person(wrong, right)
    assert (await fill_form(form(item=field), person))["action"] == "accept"
    first, second = person.asked
    assert why in second.text.removesuffix(first.text)


async def test_a_form_is_declined_by_a_denial_or_by_answers_that_never_fit():
    order = form(count={"type": "integer"}, name={"type": "string"})
    assert await fill_form(order, Person("2", None)) == DECLINED
    assert await fill_form(order, Person("a", "b", "c")) == DECLINED


async def test_each_field_is_named_and_an_optional_one_may_be_skipped():
    note = {"type": "string", "description": "For the cook"}
    count = {"type": "integer", "title": "How many", "default": 1}
    person = Person("Small", "Skip", "1")
    reply = await fill_form(form(["note"], size=SIZES, note=note, count=count), person)
    assert reply == accepted(size="s", count=1)
    assert person.asked == [
        Question("Your order\n\nsize", ("Small", "Large")),
        Question("Your order\n\nnote: For the cook", ("Skip",)),
        Question("Your order\n\nHow many", ("1",)),
    ]


@pytest.mark.parametrize(("answer", "content"), [("Large", {"q": "l"}), ("Tiny", {"own": "Tiny"})])
async def test_a_field_for_other_answers_shares_the_card_of_its_choices(answer, content):
    person = Person(answer)
    order = form(["q", "own"], q=SIZES, own={"type": "string", "title": "Other"})
    assert await fill_form(order, person) == accepted(**content)
    assert person.asked == [Question("Your order", ("Small", "Large"))]


async def test_a_field_that_chat_cannot_fill_is_left_out_unless_it_is_required():
    fields = {"tree": {"type": "object"}, "name": {"type": "string"}}
    assert await fill_form(form(["tree"], **fields), Person("Ada")) == accepted(name="Ada")
    assert await fill_form(form(**fields), Person()) == DECLINED


@pytest.mark.parametrize(("answer", "reply"), [("Yes", accepted()), ("no", DECLINED)])
async def test_a_form_with_no_fields_is_a_confirmation(answer, reply):
    person = Person(answer)
    assert await fill_form(form(), person) == reply
    assert person.asked == [Question("Your order", ("Yes", "No"))]


async def test_a_page_to_visit_is_shown_with_its_address():
    visit = {"mode": "url", "message": "Sign in", "url": "https://example.com/login?a=1"}
    person = Person("Yes", "No")
    assert await fill_form(visit, person) == {"action": "accept"}
    assert await fill_form(visit, person) == DECLINED
    assert "https://example.com/login?a=1" in person.asked[0].text
    assert await fill_form(visit | {"url": "javascript:alert(1)"}, Person()) == DECLINED
