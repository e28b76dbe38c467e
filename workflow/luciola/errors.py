"""The errors that are shown to a user without a traceback."""

import errno
from pathlib import Path


class LuciolaError(Exception):
    """Something the user can put right; the message names the cause."""


class DamagedError(LuciolaError):
    """A file is missing, cut short or garbled, so that another try would not read it either."""


def is_full_disk(error: BaseException) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)


def full_disk(folder: Path) -> str:
    return (
        f"No space left on the disk that holds {folder.absolute()}, or in your quota there. "
        "Free some, and give the same command."
    )
