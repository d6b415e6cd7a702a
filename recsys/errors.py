"""Failures that a user can act on. Each kind has its exit code, from sysexits.h where one fits."""


class RecsysError(Exception):
    """Says in one line what was found, where, and what to do."""

    exit_code = 1


class Rejected(RecsysError):
    """The gate kept a run from going live."""

    exit_code = 3


class NoLiveRun(RecsysError):
    """The job needs a published run, and there is none."""

    exit_code = 4


class WrongSchema(RecsysError):
    """The schema is missing, or behind or ahead of the code."""

    exit_code = 5


class Stale(RecsysError):
    """`status` found the live run older than it may be."""

    exit_code = 6


class Failing(RecsysError):
    """`status` found that the last run failed or was rejected."""

    exit_code = 7


class BadData(RecsysError):
    """A file, frame or table holds something that cannot be used."""

    exit_code = 65


class MissingInput(RecsysError):
    """A file or folder is absent or cannot be opened."""

    exit_code = 66


class UnknownId(RecsysError):
    """No such user, item, run or model."""

    exit_code = 67


class Unreachable(RecsysError):
    """The database or a download host does not answer."""

    exit_code = 69


class BadModel(RecsysError):
    """A model broke the `Model` and `Scorer` contract."""

    exit_code = 70


class CannotWrite(RecsysError):
    """A disk is full, or a file or database is read-only."""

    exit_code = 74


class TryLater(RecsysError):
    """Another job or writer is in the way."""

    exit_code = 75


class NotAllowed(RecsysError):
    """The database role lacks a grant."""

    exit_code = 77


class BadSettings(RecsysError):
    """A setting is unknown, or has a value that it cannot take."""

    exit_code = 78
