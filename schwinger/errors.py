"""Failures that reach the user as one message, without a traceback."""


class SchwingerError(Exception):
    """The job could not be done. Every error that this package raises on purpose is one of these.

    Its text says what happened, and its `exit_code` is that of the command.

    Examples
    --------
    >>> try:
    ...     schwinger.load("no/such/folder")
    ... except schwinger.SchwingerError as error:
    ...     print(error.exit_code)
    2
    """

    exit_code = 1


class InputError(SchwingerError, ValueError):
    """A file, option or argument is at fault. It is also a `ValueError`.

    Examples
    --------
    >>> try:
    ...     schwinger.Overlap(3)
    ... except schwinger.InputError as error:
    ...     print(error)
    the mass of overlap fermions must lie in [0, 2), not 3
    """

    exit_code = 2


class NumericalError(SchwingerError, ArithmeticError):
    """A numerical method did not reach its stated accuracy."""
