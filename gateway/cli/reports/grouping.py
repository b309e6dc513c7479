"""The choices of `usage --by`. They stand alone so that `--help` need not import the store."""

from enum import StrEnum


class Grouping(StrEnum):
    PERSON = "person"
    CHANNEL = "channel"
    BACKEND = "backend"
    DAY = "day"
    REPOSITORY = "repository"
    PULL_REQUEST = "pull-request"
