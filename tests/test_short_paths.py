from pathlib import Path

import pytest

from gateway.masking.short_paths import ShortPaths

TREE = "/srv/data/worktrees/api-1/c1"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"See `{TREE}/src/app.py:12`.", "See `src/app.py:12`."),
        (f"[app]({TREE}/app.py) file://{TREE}/.env", "[app](app.py) .env"),
        (f"cd {TREE} && ls {TREE}/ here", "cd . && ls ./ here"),
        (f"`git add` failed in `{TREE}`:", "`git add` failed in the working directory:"),
        ("Changes in `/src/api` did not come along.", "Changes in `…/api` did not come along."),
        ("Saved in /srv/data/patches/a.patch.", "Saved in DATA_DIR/patches/a.patch."),
        (
            f"{TREE}0/a {TREE}.host",
            "DATA_DIR/worktrees/api-1/c10/a DATA_DIR/worktrees/api-1/c1.host",
        ),
        ("/srv/database /mnt/srv/data/a https://x.org/srv/data/a", None),
    ],
)
def test_only_our_own_folders_are_shortened(text, shown):
    assert ShortPaths(Path("/srv/data"), Path("/src/api"), Path(TREE)).in_text(text) == (
        shown or text
    )


@pytest.mark.parametrize(
    "text",
    [
        "```ini\nExecStart=/src/api/bin/run\n```",
        "1. Run:\n   ~~~\n   cd /src/api\n   ~~~",
        "````\n```\nln -s /src/api/a b\n",
        "Set `ROOT=/src/api`, or run `rm -r /src/api/build`.",
    ],
)
@pytest.mark.parametrize("directory", ["/src/api", TREE])
def test_code_keeps_the_path_of_the_operators_checkout(text, directory):
    paths = ShortPaths(Path("/srv/data"), Path("/src/api"), Path(directory))
    assert paths.in_text(text) == text


def test_a_worktree_is_shortened_in_code_and_the_checkout_after_it():
    paths = ShortPaths(Path("/srv/data"), Path("/src/api"), Path(TREE))
    text = f"```\n{TREE}/a.py:3 /src/api\n```\n`a` in /src/api and `b`"
    assert paths.in_text(text) == "```\na.py:3 /src/api\n```\n`a` in …/api and `b`"


def test_a_folder_at_the_root_may_mean_something_else():
    text = "GET /data/users is served from `/app/main.py`."
    assert ShortPaths(Path("/data"), Path("/app"), Path("/app")).in_text(text) == text


def test_the_data_may_lie_in_the_directory_and_behind_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    paths = ShortPaths(tmp_path / "link/data", tmp_path / "link", tmp_path / "link")
    text = f"{tmp_path}/real/a.py {tmp_path}/link/b.py {tmp_path}/real/data/logs"
    assert paths.in_text(text) == "a.py b.py DATA_DIR/logs"
