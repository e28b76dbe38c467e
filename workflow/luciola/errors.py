"""The one kind of error that is shown to a user without a traceback."""


class LuciolaError(Exception):
    """Something the user can put right; the message names the cause."""
