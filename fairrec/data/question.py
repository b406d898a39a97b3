"""The error for input that one setting would decide."""

from collections.abc import Sequence

from fairrec.base import InputError


class Question(InputError):
    """Input that cannot be used until `setting` is given.

    The message is `cause` and then `advice`, which names keys of the spec. The dashboard shows the
    cause with the name of its own control instead.
    """

    def __init__(self, cause: str, setting: str = "", advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".strip())
        self.cause, self.setting = cause, setting


class SeveralSystems(Question):
    """A file holds several lists for each user, and `where` can pick one of them."""

    def __init__(self, cause: str, file: str, column: str, values: Sequence[str]) -> None:
        example = f'where = {{ "{column}" = "{values[0]}" }}'
        super().__init__(cause, "where", f"Give each system its own rows, as in {example}.")
        self.file, self.column, self.values = file, column, tuple(values)
