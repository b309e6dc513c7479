import pytest

from backends.answer import Answer, compose_answer

LIST = "Findings:\n\n1. The cart ignores quantities.\n2. Tax is rounded twice."


@pytest.mark.parametrize(
    "narration",
    [
        "Let me look.",
        "I will report back.",
        "Good, the fixture is there. Now I'll run the tests again to see what is left.",
        "I’m checking how the totals are computed, then I’ll patch the helper.",
        "Running the linter on the changed files.",
        "Ich sehe mir zuerst die Konfiguration des Projekts an:",
        "Tests pass.",
        "Good, the file exists and it looks like what I expected.",
        "Perfect! That worked. Now the tests for the second module.",
        "Now update the tests to match the new signature.",
        "Good, that works. Now for the second file.",
    ],
)
def test_narration_stays_out(narration):
    assert compose_answer([narration, "Done."]) == "Done."


@pytest.mark.parametrize(
    "substance",
    [
        LIST,
        "Warning: this migration drops the users table.",
        "I'm seeing that login.py:40 builds its query from the raw name.",
        "Die Migration löscht die Tabelle der Benutzer.",
        "Use this:\n\n```sh\nmake lock\n\nmake test\n```",
        "The total is wrong because each price is added once.",
    ],
)
def test_substance_stays_in(substance):
    assert compose_answer(["Let me look.", substance, "Done."]) == f"{substance}\n\nDone."


def test_the_step_that_findings_end_with_is_cut_off():
    assert compose_answer([f"{LIST}\n\nLet me save that.", "Saved."]) == f"{LIST}\n\nSaved."


def test_a_passing_finding_stays_unless_the_answer_sums_up_and_it_warns_of_nothing():
    cause, warning = "total() ignores item.count in cart.py.", "The key in git must be rotated."
    said = [f"{cause} I'll fix it now.", f"{warning} Let me check the rest."]
    summary = "The total now multiplies each price by its count. " * 5
    assert compose_answer([*said, "Done."]) == f"{cause}\n\n{warning}\n\nDone."
    assert compose_answer([*said, summary]) == f"{warning}\n\n{summary}"


def test_what_the_answer_repeats_is_given_once():
    assert compose_answer([LIST, LIST, f"{LIST}\n\nThat is all."]) == f"{LIST}\n\nThat is all."


def test_a_short_passage_stays_when_the_answer_points_at_it():
    assert compose_answer(["It is 42.", "See above."]) == "It is 42.\n\nSee above."


def test_with_no_last_words_the_latest_passage_is_the_answer():
    assert compose_answer(["Let me look.", "It is 42.", ""]) == "It is 42."


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>Hm.\nSo.</think>\n\nIt is 42.", "It is 42."),
        ("<think>Cut off in mid-", ""),
        ("Models write <think>a</think> first.", "Models write <think>a</think> first."),
    ],
)
def test_only_reasoning_at_the_start_is_removed(written, answer):
    assert compose_answer([written]) == answer


def test_a_passage_that_is_streamed_again_counts_once():
    answer = Answer()
    answer.add(LIST)
    answer.end_passage()
    answer.add("Do")
    answer.restart_passage()
    answer.add("Done.")
    assert answer.text() == f"{LIST}\n\nDone."
