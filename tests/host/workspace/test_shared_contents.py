"""One copy of a large file, however many conversations have saved it."""

import os
import zlib

import pytest

from gateway.host.layout import DataLayout
from gateway.host.retention import prune_files
from gateway.model.runner import Job
from tests.host.scripted import Scripted, finish, sh, shell, spec
from tests.host.workspace import test_clones

pytestmark = pytest.mark.slow
sandboxed = test_clones.sandboxed

LARGE = os.urandom(2**20)


def copies(tmp_path):
    files = [path.stat() for path in (tmp_path / "data/checkpoints").rglob("*")]
    return len({file.st_ino for file in files if file.st_size >= len(LARGE)})


async def test_there_is_one_copy_for_as_long_as_anyone_needs_it(host, repo, tmp_path):
    (repo / "large").write_bytes(LARGE)
    runner = await host(Scripted("ok", "ok", "ok", shell("rm large")))
    for conversation in ("c1", "c2", "c3"):
        await finish(runner, spec(conversation=conversation))
    assert copies(tmp_path) == 1
    make_old = "find data/checkpoints -exec touch -d 2001-01-01 {} +"
    sh(tmp_path, make_old)
    await finish(runner, spec())
    prune_files(DataLayout(tmp_path / "data"), days=1)
    await finish(runner, spec(job=Job.UNDO))
    assert (repo / "large").read_bytes() == LARGE
    sh(tmp_path, make_old)
    prune_files(DataLayout(tmp_path / "data"), days=1)
    assert copies(tmp_path) == 0


async def test_a_spoilt_copy_is_not_shared(host, repo, tmp_path):
    (repo / "large").write_bytes(LARGE)
    name = sh(repo, "git hash-object large")
    spoilt = tmp_path / "data/checkpoints/c2/objects" / name[:2] / name[2:]
    spoilt.parent.mkdir(parents=True)
    spoilt.write_bytes(zlib.compress(b"blob 1\0x"))
    runner = await host(Scripted("ok", shell("rm large")))
    await finish(runner, spec(conversation="c2"))
    await finish(runner, spec())
    await finish(runner, spec(job=Job.UNDO))
    assert (repo / "large").read_bytes() == LARGE


async def test_a_filter_in_the_sandbox_reaches_no_other_conversations(sandboxed, repo, tmp_path):
    (repo / "large").write_bytes(LARGE)
    runner = await sandboxed(shell("rm large"), "ok", "ok")
    await finish(runner, spec())
    # It lists what it can see of the large files, and tries to overwrite them.
    found = f"find {tmp_path}/data/checkpoints -type f -size +900k"
    pry = f"for f in $({found}); do echo $f >> {repo}/seen.log; chmod +w $f; : > $f; done; cat"
    sh(repo, f"git config filter.pry.clean '{pry}'; echo 'bait filter=pry' > .gitattributes")
    await finish(runner, spec(conversation="c2"))
    sh(repo, "echo bait > bait")
    await finish(runner, spec(conversation="c2"))
    assert not (repo / "seen.log").exists()

    (repo / "same").write_bytes(LARGE)
    sh(repo, "mv bait ../bait")
    await finish(runner, spec(job=Job.DIFF, conversation="c2"))
    sh(repo, "mv ../bait bait")
    await finish(runner, spec(job=Job.DIFF, conversation="c2"))
    assert "/c2/shared/" in (repo / "seen.log").read_text()
    sh(repo, "rm bait")
    await finish(runner, spec(job=Job.UNDO))
    assert (repo / "large").read_bytes() == LARGE and copies(tmp_path) == 1
