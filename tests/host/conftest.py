import pytest

from gateway.runners.local import LocalRunner
from tests.host.scripted import make_settings, sh


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def repo(work):
    """The workspace as a repository, with a bare remote beside it."""
    sh(
        work,
        """git init -q -b main; mkdir -p src/api src/db
        echo api > src/api/a.py; echo db > src/db/b.py; echo readme > README
        printf '*.log\\nbuild/\\n' > .gitignore; git add .; git commit -qm first
        git init -q --bare -b main ../remote.git; git remote add origin "$PWD/../remote.git"
        git push -q origin main""",
    )
    return work


@pytest.fixture
async def host(tmp_path, work):
    """Opens a runner on these adapters. A second call stands for a restart or another process."""
    runners = []

    async def open_runner(*adapters, workspace=work, **settings):
        runner = LocalRunner(
            make_settings(tmp_path, **settings),
            default_workspace=workspace,
            backends={adapter.name: adapter for adapter in adapters},
        )
        runners.append(runner)
        await runner.open()
        return runner

    yield open_runner
    for runner in runners:
        await runner.close()
