"""The one exception that facelm raises for bad input."""


class FacelmError(Exception):
    """A problem that the user can fix. The message is one line: the file, the cause and what to do."""
