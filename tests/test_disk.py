import shutil

import pytest

from gateway.disk import problem_with_room

MIB = 2**20


@pytest.mark.parametrize(
    ("total_mib", "free_mib", "takes_turns", "takes_files"),
    [
        (100_000, 301, True, True),
        (100_000, 250, True, False),
        (100_000, 199, False, False),
        (100, 16, True, True),
        (100, 12, True, False),
        (100, 9, False, False),
        (0, 0, True, True),  # a file system that reports no size
    ],
)
def test_part_of_a_disk_stays_free(
    tmp_path, monkeypatch, total_mib, free_mib, takes_turns, takes_files
):
    usage = shutil.disk_usage(tmp_path)._replace(total=total_mib * MIB, free=free_mib * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert (not problem_with_room(tmp_path)) == takes_turns
    assert (not problem_with_room(tmp_path, MIB)) == takes_files
