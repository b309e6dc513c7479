"""Chooses the cases that `--sample` leaves out, so that CI ends in time."""

import re
import zlib
from collections import defaultdict

from backends.registry import backend_names

STRIDE = 3


def left_out(case_ids):
    """Of each test that runs on several backends, all but every third case.

    Each test starts at another case, so every backend keeps a share. The choice never changes.
    """
    cases_by_test = defaultdict(list)
    for case_id in case_ids:
        cases_by_test[case_id.partition("[")[0]].append(case_id)

    omitted = set()
    for test, cases in cases_by_test.items():
        if len(cases) >= STRIDE and len(_backends_in(cases)) > 1:
            start = zlib.crc32(test.encode()) % STRIDE
            omitted |= set(cases) - set(cases[start::STRIDE])
    return omitted


def _backends_in(cases):
    parameters = " ".join(case_id.partition("[")[2] for case_id in cases)
    return set(re.findall(r"\w+", parameters)) & set(backend_names())
