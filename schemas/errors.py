"""Failures that are the user's to fix. Each message is one line that names the cause."""


class MeshgenError(Exception):
    """Bad input or a failed stage. The command exits with 1."""


class UsageError(MeshgenError):
    """A wrong call. The command exits with 2."""


def printable(text: str) -> str:
    """One line, with no character that a terminal would act on."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
