"""Which of the operator's files a closed sandbox shows for the programs on PATH."""

import pytest

from gateway.host.sandbox.installs import Installs
from gateway.host.sandbox.tool_settings import scrubbed


def make(root, files, links=None):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, target in (links or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(root / target)


def shown(home, *folders):
    installs = Installs(":".join(str(home / name) for name in folders), home, [home / "workspace"])
    paths = installs.on_path()
    outermost = [path for path in paths if not set(path.parents) & set(paths)]
    return [str(path.relative_to(home)) for path in outermost if path.exists()]


@pytest.mark.parametrize(
    ("files", "folder", "expected"),
    [
        ([".nvm/v22/bin/node", ".nvm/v22/lib/npm"], ".nvm/v22/bin", [".nvm/v22"]),
        ([".pyenv/shims/python", ".pyenv/versions/3/python"], ".pyenv/shims", [".pyenv"]),
        (["tools/node_modules/.bin/x"], "tools/node_modules/.bin", ["tools/node_modules"]),
        (["bin/tool", "lib/notes", ".ssh/id"], "bin", ["bin"]),
        (["tool", ".ssh/id"], ".", []),
        ([".cargo/bin/cargo", ".cargo/credentials.toml"], ".cargo/bin", [".cargo/bin"]),
        (["repo/bin/tool", "repo/lib/code", "repo/.git/HEAD"], "repo/bin", ["repo/bin"]),
        (
            [".local/bin/tool", ".local/lib/python3/tool.py", ".local/share/keyrings/login"],
            ".local/bin",
            [".local/bin", ".local/lib"],
        ),
    ],
)
def test_an_install_is_shown_without_its_neighbours(tmp_path, files, folder, expected):
    make(tmp_path, files)
    assert shown(tmp_path, folder) == expected


def test_links_are_followed_to_a_tools_own_environment_and_its_python(tmp_path):
    files = ["venvs/black/bin/black", "venvs/black/lib/x", "venvs/black/pyvenv.cfg"]
    files += ["pythons/3/bin/python3", "pythons/3/lib/os.py", "dotfiles/hello", "dotfiles/token"]
    links = {
        "bin/black": "venvs/black/bin/black",
        "venvs/black/bin/python": "pythons/3/bin/python3",
        "bin/hello": "dotfiles/hello",
    }
    make(tmp_path, files, links)
    assert shown(tmp_path, "bin") == ["bin", "dotfiles/hello", "pythons/3", "venvs/black"]


def test_a_link_that_an_agent_could_have_made_is_not_followed(tmp_path):
    links = {"workspace/bin/tool": ".ssh/id", "bin/tool": "workspace/bin/tool"}
    make(tmp_path, [".ssh/id"], links)
    assert shown(tmp_path, "workspace/bin", "bin") == ["bin"]


def test_a_program_that_is_installed_later_is_found(tmp_path):
    make(tmp_path, ["apps/tool"])
    installs = Installs(str(tmp_path / "bin"), tmp_path, [])
    assert installs.on_path() == []
    make(tmp_path, [], {"bin/tool": "apps/tool"})
    assert tmp_path / "apps/tool" in installs.on_path()


@pytest.mark.parametrize(
    "line",
    [
        "//npm.example.com/:_authToken=SECRET",
        "_auth = SECRET",
        "//npm.example.com/:_password=SECRET",
        "; _authToken=SECRET",
        "index-url = https://deploy:SECRET@index.example.com/simple",
        'url = "https://SECRET@index.example.com/simple"',
        'publish-token = "SECRET"',
    ],
)
def test_the_settings_of_package_managers_lose_their_credentials(line):
    kept = "registry=https://npm.example.com/\n@team:registry=https://npm.example.com/@team/\n"
    cleaned = scrubbed(f"{kept}{line}\r\n")
    assert cleaned.startswith(kept) and "SECRET" not in cleaned


def test_a_home_that_is_reached_through_a_link_is_no_install(tmp_path):
    real_home = tmp_path / "disk/olga"
    for folder in ("bin", "lib"):
        (real_home / folder).mkdir(parents=True)
    (real_home / "bin/tool-2").touch()
    (real_home / "bin/tool").symlink_to("./tool-2")
    home = tmp_path / "home"
    home.symlink_to(real_home)
    assert real_home not in Installs(str(home / "bin"), home, []).on_path()
