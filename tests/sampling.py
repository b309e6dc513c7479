"""Chooses the cases that `--sample` leaves out, so that CI ends in time."""

import re
import zlib
from collections import defaultdict

from backends.registry import backend_names

STRIDE = 6
PLATFORMS = ("slack", "discord")
ALWAYS_KEPT = (
    # Only this test resumes a release's sessions, which each backend keeps in its own way.
    r"tests/e2e/test_upgrade\.py",
    # The sandbox's two main tests, on the two main agents.
    r"tests/e2e/boundary/test_(no_way_out|ordinary_work)\.py::.*\[ordinary-(claude|codex)\]",
)


def left_out(case_ids):
    """Of each test that runs on several backends or platforms, all but every sixth case.

    A test with fewer cases keeps one. Each test starts at another case, so every backend and
    platform keeps a share. The choice never changes.
    """
    cases_by_test = defaultdict(list)
    for case_id in case_ids:
        cases_by_test[case_id.partition("[")[0]].append(case_id)

    omitted = set()
    for test, cases in cases_by_test.items():
        if _varies_backend_or_platform(cases):
            start = zlib.crc32(test.encode()) % min(STRIDE, len(cases))
            omitted |= set(cases) - set(cases[start::STRIDE])
    return {case_id for case_id in omitted if not _is_always_kept(case_id)}


def _varies_backend_or_platform(cases):
    parameters = " ".join(case_id.partition("[")[2] for case_id in cases)
    words = set(re.findall(r"\w+", parameters))
    return any(len(words.intersection(names)) > 1 for names in (backend_names(), PLATFORMS))


def _is_always_kept(case_id):
    return any(re.match(pattern, case_id) for pattern in ALWAYS_KEPT)
