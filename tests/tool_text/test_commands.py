"""A command loses our folders and its wrapping, and never looks like a different one."""

import pytest

from backends.types import Folders
from gateway.tool_text.commands import short_command

FOLDERS = Folders(directory="/data/c1", real_directory="/disk/c1", attachments="/data/up/t2")


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("cat /data/c1/src/app.py /disk/c1/b", "cat src/app.py b"),
        ("rm /data/c1/-rf", "rm ./-rf"),
        ("cd /data/c1 && npm test", "npm test"),
        ("""/bin/bash -lc 'cd "/data/c1" && npm test'""", "npm test"),
        ('bash -c "npm test"', "npm test"),
        ("cd /tmp && rm -r /data/c1/x", "cd /tmp && rm -r ‹workspace›/x"),
        (
            "git -C '/data/c1' add --file=/data/c1/a",
            "git -C '‹workspace›' add --file=‹workspace›/a",
        ),
        (
            "wc /data/up/t2/a.csv /data/up/t1/a.csv",
            "wc ‹attachments›/a.csv ‹all attachments›/t1/a.csv",
        ),
        ("rm -r /data/c1 /data/c1/", "rm -r ‹workspace› ‹workspace›/"),
        ("rm -r ‹workspace›/x ‹w0rkspace›/y", r"rm -r \u2039workspace›/x \u2039w0rkspace›/y"),
    ],
)
def test_what_is_shortened(command, shown):
    assert short_command(command, FOLDERS) == shown


@pytest.mark.parametrize(
    "command",
    [
        "rm -r /data/c1-old /data/c12/a /old/data/c1/a",
        "rm -r /data/c1/../c2",
        "rm -r '/data/c1/src/../../c2'",
        "rm -r /data/c1* '/data/c1'-old ~/data/c1",
        "bash -c '#';reboot",
        "bash -c 'ls' && reboot",
        "bash -c \"echo '$(reboot)'\"",
        "./bash -c 'ls'",
    ],
)
def test_what_stays_whole(command):
    assert short_command(command, FOLDERS) == command


def test_a_command_that_starts_elsewhere_keeps_its_way_back():
    assert short_command("cd /data/c1 && rm a", FOLDERS, "src") == "cd ‹workspace› && rm a"
    assert short_command("rm /data/c1/a", FOLDERS, "src") == "rm ‹workspace›/a"
