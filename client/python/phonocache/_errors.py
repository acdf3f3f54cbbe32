"""The errors. Each takes its message alone, so that it survives pickling and a DataLoader's re-raise."""


class CacheError(Exception):
    """The base of every error that phonocache raises."""

    __module__ = "phonocache"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__ and CacheError in cls.__bases__:
            cls.__module__ = "phonocache"


class MissingError(CacheError, KeyError):
    """The key has no record, or one from another source."""

    # KeyError would show the message's repr, with its quotes and line breaks escaped.
    __str__ = Exception.__str__


class StaleError(MissingError):
    """What a record or its build was computed from has changed. The message says what to run."""

    __module__ = "phonocache"


class CorruptError(CacheError):
    """A record failed its checksum."""


class InvalidValueError(CacheError, ValueError):
    """A value, key, name, config or source cannot be used."""


class OmittedError(InvalidValueError, KeyError):
    """A function's mapping or a batch lacks a key."""

    __str__ = Exception.__str__


class UnavailableError(CacheError):
    """No daemon, or no remote, answered in time."""


class FullError(CacheError):
    """The disk is full, or the daemon has reached one of its limits."""


class DeniedError(CacheError):
    """This user may not connect, or may not change the dataset."""


class AmbiguousError(CacheError):
    """The name alone does not say which variant is meant."""


class BusyError(CacheError):
    """Someone else is doing the same to the dataset."""


def refusal(message: str) -> InvalidValueError:
    """For a function that must not be cached. It ends a build or a batch, where other errors cost one row."""
    error = InvalidValueError(message)
    vars(error)["is_refusal"] = True
    return error


def is_refusal(error: BaseException) -> bool:
    return "is_refusal" in vars(error)


# By the library's status codes.
_ERRORS: dict[int, type[Exception]] = {
    1: MissingError,
    2: InvalidValueError,
    3: InvalidValueError,
    4: CorruptError,
    5: UnavailableError,
    6: FullError,
    7: DeniedError,
    8: AmbiguousError,
    9: BusyError,
    10: MissingError,
    16: StaleError,
}


def error_for(status: int, message: str) -> Exception:
    return _ERRORS.get(status, CacheError)(message)
