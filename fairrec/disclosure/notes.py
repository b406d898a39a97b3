"""Which notes may be passed on. The types of a note's values decide, and never its words."""

from collections.abc import Iterable, Mapping

from fairrec.data.notes import Figure, File, Note, Public


def public_notes(
    notes: Iterable[Note], names: Mapping[str, str], withheld: bool
) -> tuple[Note, ...]:
    """Keep the notes whose values may all be passed on, and shorten their files' names.

    Args:
        notes: The owner's notes.
        names: The public name for the path of each file that may be named.
        withheld: Whether anyone is left out. A figure from all rows would then count her too.
    """

    def public(value: object) -> object | None:
        match value:
            case Public():
                return value
            case Figure() if not withheld:
                return value
            case File() if all(path in names for path in value.paths):
                return File(*(names[path] for path in value.paths))
            case Note():
                values = [public(part) for part in value.values]
                return None if None in values else Note(value.template, *values)
        return None

    return tuple(note for note in map(public, notes) if isinstance(note, Note))
