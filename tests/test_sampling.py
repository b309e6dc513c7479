"""What `--sample` keeps."""

from tests.sampling import left_out

BACKENDS = ("claude", "codex", "gemini", "opencode", "copilot", "acp")


def test_each_test_keeps_a_third_and_each_backend_a_share():
    tests = [f"test_it.py::test_{number}" for number in range(12)]
    cases = {f"{test}[{backend}-live]": (test, backend) for test in tests for backend in BACKENDS}
    omitted = left_out(cases)
    kept = [pair for case_id, pair in cases.items() if case_id not in omitted]
    assert [test for test, _ in kept] == [test for test in tests for _ in range(2)]
    assert {backend for _, backend in kept} == set(BACKENDS)


def test_only_a_matrix_of_backends_is_thinned():
    cases = [
        "test_claude.py::test_alone",
        *(f"test_it.py::test_pair[{backend}]" for backend in BACKENDS[:2]),
        *(f"test_codex.py::test_faults[claude-{status}]" for status in (400, 429, 500, 503)),
    ]
    assert left_out(cases) == set()
