import pytest

from gateway.hub.following.logs import end_of, useful_lines
from gateway.masking import Masker

GITHUB = """\
##[group]Run pip install .
##[endgroup]
Installed.
##[group]Run pytest
\x1b[36;1mpytest\x1b[0m
shell: /usr/bin/bash -e {0}
##[endgroup]
10%\r100%\r

\x1b[31mFAILED\x1b[0m test_a.py - the key is a-long-\x1b[1msecret-value
##[error]Process completed with exit code 1.
##[group]Run upload
##[error]No report was found.
Post job cleanup.
[command]/usr/bin/git config --unset failing
"""
GITEA = """\
TypeError: x is undefined
  ❌  Failure - Main npm test
exitcode '1': failure
Cleaning up container for job test
🏁  Job failed
"""
TIMED_OUT = (
    "Waiting.\n##[error]The operation was canceled.\nPost job cleanup.\nerror: in clean-up\n"
)
REPORT = "1 test failed\n" + "\n".join(map(str, range(100)))
NOISY = """\
    sum_test.go:3: got 2, want 3
--- FAIL: TestSum (0.00s)
=== RUN   TestOther
--- PASS: TestOther (0.00s)
ok  \texample.test/api\t0.01s
?   \texample.test/cli\t[no test files]
PASS ./other.test.js
---------|---------|----------|---------|---------|---
 sum.js  |   66.66 |      100 |      50 |     100 | 3
test other ... ok
  21:     0x55a48ecebdbf - api::sum
             at /rustc/0123/library/core/src/panicking.rs:394:5
test_api.py::test_other PASSED   [100%]
===== warnings summary =====
  api.py:3: DeprecationWarning: old
-- Docs: on warnings
api.py      40      4    90%   3-6
  12:5  error  'x' is not defined
"""


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (GITHUB, ["Run pytest", "100%", "FAILED test_a.py - the key is [secret]"]),
        (GITEA, ["TypeError: x is undefined"]),
        (TIMED_OUT, ["Waiting.", "Error: The operation was canceled."]),
        (REPORT, ["1 test failed", *"0123", "…", *map(str, range(94, 100))]),
        (NOISY, [*NOISY.splitlines()[:2], NOISY.splitlines()[-1]]),
        ("x" * 1000, ["x" * 299 + "…"]),
        ("", []),
    ],
    ids=["github", "gitea", "timed out", "a report follows", "noise", "a long line", "empty"],
)
def test_the_useful_lines(log, expected):
    stamped = "\n".join(f"2030-01-15T12:00:00.1234567Z {line}" for line in log.split("\n"))
    assert useful_lines(stamped, Masker(["a-long-secret-value"])) == expected


def test_the_end_keeps_to_both_limits():
    lines = ["one", "two", "three"]
    assert end_of(lines, most_lines=2, most_chars=100) == "two\nthree"
    assert end_of(lines, most_lines=3, most_chars=7) == "three"
