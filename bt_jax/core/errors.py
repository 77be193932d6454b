"""The error that commands print without a traceback."""


class UserError(ValueError):
    """A problem that the user can fix. The message names the file or flag, cause and remedy."""
