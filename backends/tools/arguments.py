"""The arguments that each tool takes. The descriptions are written for the model."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_FilePath = Annotated[str, Field(description="Absolute, or relative to the working directory.")]
_SearchPath = Annotated[str, Field(description="Where to look. Default: the working directory.")]
_Switch = Annotated[bool, Field(description="Default: false.")]


class Arguments(BaseModel):
    # Strict, so that `true` is not taken for 1, nor "2" for 2.
    model_config = ConfigDict(strict=True, frozen=True)


class ReadArguments(Arguments):
    file_path: _FilePath
    offset: int = Field(default=1, ge=1, description="The first line to read, from 1.")
    limit: int = Field(default=2_000, ge=1, description="How many lines. Default: 2000.")


class GlobArguments(Arguments):
    pattern: str = Field(description="Such as `src/**/*.{ts,tsx}`. `*` is one folder deep.")
    path: _SearchPath = "."


class GrepArguments(Arguments):
    pattern: str = Field(description="A Python regular expression.")
    path: _SearchPath = "."
    glob: str = Field(default="", description="Only these files, such as `*.py`.")
    ignore_case: _Switch = False


class WriteArguments(Arguments):
    file_path: _FilePath
    content: str = Field(description="The file's full text.")


class EditArguments(Arguments):
    file_path: _FilePath
    old_string: str = Field(description="Must occur once, unless `replace_all` is set.")
    new_string: str = Field(description="What takes its place.")
    replace_all: _Switch = False


class BashArguments(Arguments):
    command: str = Field(description="The command line.")
    timeout_seconds: int = Field(default=600, ge=1, description="Default: 600. At most 3600.")


ToolArguments = (
    ReadArguments | GlobArguments | GrepArguments | WriteArguments | EditArguments | BashArguments
)
