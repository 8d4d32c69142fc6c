"""hutch's own failures. A candidate's failure is never one of these: it is in the evidence."""

import errno as errno_names
from collections.abc import Mapping
from typing import ClassVar


class HutchError(Exception):
    """`errno` is set where a file or program in the cell was the cause."""

    kind: ClassVar[str]

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno


class InvalidError(HutchError):
    """The request is malformed, or names something that is not there."""

    kind = "invalid"


class RefusedError(HutchError):
    """The request is well formed, and not allowed."""

    kind = "refused"


class UnavailableError(HutchError):
    """This host or build cannot do it safely."""

    kind = "unavailable"


class InternalError(HutchError):
    """hutch failed."""

    kind = "internal"


def from_json(error: Mapping[str, str]) -> HutchError:
    kinds = {each.kind: each for each in (InvalidError, RefusedError, UnavailableError)}
    number = getattr(errno_names, error.get("errno", ""), None)
    return kinds.get(error["kind"], InternalError)(error["message"], number)
