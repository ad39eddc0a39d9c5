"""The failure that ends a command."""


class UserError(Exception):
    """Ends a command with one line that names the cause, and exit status 1."""
