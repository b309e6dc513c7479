"""The family of a command, such as `pytest …`: its first words, when those say what it does.

Families are listed, so that none amounts to anything at all, as `sh …` or `npx …` would. Nor is
there one for `make test`, since further words name further targets, or for `git stash`, which
would cover `git stash clear`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

_RUNNER = r"""
    (?: uv | poetry | pipenv | pdm | hatch ) [ ] run | (?: bundle | pnpm ) [ ] exec
    | npx | bunx | pnpm | yarn
"""
_FOLDER_OF_PROGRAMS = r"(?: \./ )? (?: (?: \.?venv | vendor )/bin/ | node_modules/\.bin/ | bin/ )"
_PYTHON = r"python (?: 3 (?:\.\d+)? )?"
_TOOL = r"""
    pytest | unittest | mypy | pyright | flake8 | pylint | black | isort
    | ruff [ ] (?: check | format )
    | jest | vitest | mocha | eslint | prettier | tsc | playwright [ ] test
    | biome [ ] (?: check | format | lint )
    | rspec | rubocop | rails [ ] test | phpunit | phpstan | ctest | shellcheck
    | gofmt | golangci-lint [ ] run
"""
_SUBCOMMAND = r"""
    git [ ] (?: add | commit | merge | cherry-pick | mv | switch [ ] -c | checkout [ ] -b )
    | git [ ] stash [ ] (?: push | pop | apply )
    | (?: npm | pnpm | yarn | bun ) [ ] (?: test | run [ ] \w[\w:-]* )
    | (?: pnpm | yarn ) [ ] (?: build | lint | typecheck )
    | npm [ ] ci
    | cargo [ ] (?: build | check | clippy | doc | fmt | test )
    | go [ ] (?: build | fmt | test | vet )
    | (?: dotnet | swift ) [ ] (?: build | test )
    | (?: deno | mix | dart | flutter ) [ ] test
    | mkdir
"""
_FAMILY = re.compile(
    rf"""
    (?: (?:{_RUNNER}) [ ] )? (?:{_FOLDER_OF_PROGRAMS})?
    (?: (?: {_PYTHON} [ ] -m [ ] )? (?:{_TOOL}) | {_PYTHON} [ ] manage\.py [ ] test )
    | {_SUBCOMMAND}
    """,
    re.VERBOSE | re.ASCII,
)
# With one of these, the command line itself says what code runs.
_OPTION_THAT_RUNS_CODE = re.compile(
    r"--?(?:exec|toolexec|vettool|init-hook|script-shell|node-options|test-command)(?:=.*)?",
    re.DOTALL,
)
_MAX_WORDS = 6


def family_of(argv: Sequence[str]) -> str | None:
    """The words that every command of its family begins with. None if it has no family."""
    if any(map(_OPTION_THAT_RUNS_CODE.fullmatch, argv)):
        return None
    for count, word in enumerate(argv[:_MAX_WORDS], start=1):
        if " " in word:
            return None
        family = " ".join(argv[:count])
        if _FAMILY.fullmatch(family):
            return family
    return None
