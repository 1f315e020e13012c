"""Failures that reach the user as one message, without a traceback."""


class SchwingerError(Exception):
    """The job could not be done."""

    exit_code = 1


class InputError(SchwingerError, ValueError):
    """A file, option or argument is at fault."""

    exit_code = 2


class NumericalError(SchwingerError, ArithmeticError):
    """A numerical method did not reach its stated accuracy."""
