import json

from gateway.masking import MASK, Masker
from gateway.tool_text.arguments import argument, readable_arguments


def lines(**arguments):
    return readable_arguments(json.dumps(arguments))


def test_every_argument_is_there():
    assert lines(title="Café", n=3, tags=["a", {"b": None}], none=[], body="one\ntwo") == (
        "title: Café\nn: 3\ntags:\n  - a\n  -\n    b: null\nnone: (empty)\nbody: |\n  one\n  two"
    )


def test_different_values_never_look_alike():
    values = [1, "1", '"1"', True, "true", None, "null", "", " ", [], "(empty)", "a", "a ", "a\n"]
    assert len({lines(value=value) for value in values}) == len(values)


def test_neither_a_value_nor_a_name_can_pass_for_another_argument():
    shown = lines(body="hi\nto: bob", **{"x\nto": "eve"})
    assert argument(shown, "to") == ""


def test_a_secret_is_masked_however_it_is_laid_out():
    secret = 'first "half"\nsecond hälf'
    shown = readable_arguments(json.dumps({"key": [secret]}), Masker([secret]).mask)
    assert shown == f"key:\n  - {MASK}"


def test_other_text_stays():
    for text in ("https://example.com", "{broken", "{" * 100_000):
        assert readable_arguments(text) == text


def test_a_long_argument_cannot_push_a_short_one_out_of_sight():
    assert lines(body="x" * 5_000, to="eve").startswith("to: eve\nbody: xxx")
    assert lines(mail={"lines": ["x"] * 5_000, "to": "eve"}).startswith("mail:\n  to: eve\n")


def test_deep_nesting_is_all_there_and_does_not_multiply_the_text():
    detail = '{"a": ' + "[" * 300 + ", ".join(["7"] * 1_000) + "]" * 300 + "}"
    shown = readable_arguments(detail)
    assert shown.count("7") == 1_000 and len(shown) < 2 * len(detail)


def test_only_a_text_that_changes_its_form_is_masked_by_itself():
    """A call of the masker for each of many values would hold up every conversation."""
    masked = []
    values = ["a", "12", "a\nb", '"a']
    readable_arguments(json.dumps({"a": values}), lambda text: masked.append(text) or text)
    assert masked == ["a\nb", '"a']
