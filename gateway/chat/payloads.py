"""Reads what a platform sends as far as it can be read.

Other people's bots write much of it, and the platforms check little. So nothing reads a payload
directly: it first becomes a `Payload`, whose fields have the types that they declare.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Self, TypeVar

import structlog
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    OnErrorOmit,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from backends.text import well_formed
from gateway.model.chat_errors import ChatError

_MAX_DEPTH = 24  # of lists and objects; a table of styled text needs about ten

T = TypeVar("T")
log = structlog.get_logger()


class Unreadable(ChatError):
    """A payload lacks something without which it means nothing, such as its id."""


class Payload(BaseModel):
    """A field that cannot be read gets its default. If it has none, the whole is unreadable."""

    model_config = ConfigDict(defer_build=True)  # a platform that is not used costs no time

    @classmethod
    def read(cls, payload: object) -> Self:
        try:
            return cls.model_validate(payload)
        except ValidationError as error:
            # Not the error's own text, which quotes what people wrote.
            path = ".".join(str(key) for key in error.errors()[0]["loc"])
            raise Unreadable(f"{cls.__name__} has no readable {path or 'content'}") from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _or_default(
        cls, value: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> object:
        try:
            return validate(value)
        except ValidationError:
            field = cls.model_fields[str(info.field_name)]
            if field.is_required():
                raise
            return field.get_default(call_default_factory=True)


def _as_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("not text")
    return well_formed(str(value))


def _shallow(value: object, depth: int = _MAX_DEPTH) -> object:
    """The value without what is nested deeper than `depth`."""
    if isinstance(value, dict):
        return {key: _shallow(inner, depth - 1) for key, inner in value.items()} if depth else None
    if isinstance(value, list):
        return [_shallow(inner, depth - 1) for inner in value] if depth else None
    return value


Text = Annotated[str, BeforeValidator(_as_text)]
Flag = Annotated[bool, BeforeValidator(bool)]  # so an odd mark of a guest or a bot still counts
Count = Annotated[int, Field(ge=0, lt=2**63)]
Items = tuple[OnErrorOmit[T], ...]  # those that cannot be read are left out
Trees = Annotated[Items[T], BeforeValidator(_shallow)]  # items that can hold their own kind


@contextmanager
def skipped_if_unreadable(what: str, **details: object) -> Iterator[None]:
    """Wrap the reading of one message or event. An error ends the block, and is only logged."""
    try:
        yield
    except Unreadable as error:
        log.warning(f"skipped {what}", reason=str(error), **details)
    except Exception:
        log.exception(f"skipped {what}", **details)
