"""Failures as HTTP has them: a status, and a body of `error` and `field`."""

from ..ops.errors import BackendError, LimitError, LodserveError
from .settings import spell

_LONGEST_MESSAGE, _LONGEST_FIELD = 2000, 200


class Refusal(LodserveError):
    """A failure whose status is not the 422 of a request that is merely invalid."""

    status = 422
    headers: tuple[tuple[bytes, bytes], ...] = ()


class Unparsable(Refusal):
    status = 400


class Unauthorized(Refusal):
    status = 401
    headers = ((b"www-authenticate", b"Bearer"),)


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Departed(Refusal):
    """The client has gone. Only logs and metrics see this status, which is nginx's."""

    status = 499


class Overloaded(Refusal):
    status = 503
    headers = ((b"retry-after", b"1"),)


def _explain(error: LodserveError) -> str:
    """The message of an error, with the setting behind it if that is a limit."""
    if isinstance(error, LimitError) and error.limit:
        return f"{error.message} ({error.limit}: set {spell(error.limit)})"
    return error.message


def status_of(error: LodserveError) -> int:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, BackendError):
        return Overloaded.status
    return 413 if isinstance(error, LimitError) else 422


def failure_body(error: LodserveError) -> dict[str, str]:
    body = {"error": _shorten(_explain(error), _LONGEST_MESSAGE)}
    if error.field:
        body["field"] = _shorten(error.field, _LONGEST_FIELD)
    return body


def _shorten(text: str, longest: int) -> str:
    # JSON can spell half a surrogate pair, which UTF-8 cannot.
    kept = text[:longest].encode(errors="backslashreplace").decode()
    return kept if len(text) <= longest else f"{kept}..."
