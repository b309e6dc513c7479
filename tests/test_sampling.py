"""What `--sample` keeps."""

from collections import Counter

import pytest

from tests.sampling import left_out

BACKENDS = ("claude", "codex", "gemini", "opencode", "copilot", "acp")
IN_BOTH_MODES = [f"{backend}-{mode}" for backend in BACKENDS for mode in ("oneshot", "live")]


@pytest.mark.parametrize(
    ("parameters", "kept_of_each"),
    [(IN_BOTH_MODES, 2), (BACKENDS, 1), (BACKENDS[:2], 1), (("slack", "discord"), 1)],
)
def test_each_test_keeps_a_case_and_each_parameter_a_fair_share(parameters, kept_of_each):
    tests = [f"test_it.py::test_{number}" for number in range(120)]
    cases = {f"{test}[{each}]": (test, each) for test in tests for each in parameters}
    omitted = left_out(cases)
    kept = [pair for case_id, pair in cases.items() if case_id not in omitted]
    assert Counter(test for test, _ in kept) == dict.fromkeys(tests, kept_of_each)
    shares = Counter(each for _, each in kept)
    assert min(shares[each] for each in parameters) > len(kept) / len(parameters) / 2


def test_only_a_matrix_of_backends_or_platforms_is_thinned():
    cases = [
        "test_claude.py::test_alone",
        *(f"test_codex.py::test_faults[slack-claude-{status}]" for status in range(400, 410)),
    ]
    assert left_out(cases) == set()


def test_the_upgrade_and_the_sandbox_always_run_on_the_main_agents():
    upgrades = [f"tests/e2e/test_upgrade.py::test_it[{backend}]" for backend in BACKENDS]
    assert left_out(upgrades) == set()
    test = "tests/e2e/boundary/test_no_way_out.py::test_it"
    omitted = left_out(f"{test}[ordinary-{backend}]" for backend in BACKENDS)
    assert omitted and not omitted & {f"{test}[ordinary-claude]", f"{test}[ordinary-codex]"}
