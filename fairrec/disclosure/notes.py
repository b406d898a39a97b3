"""Which notes may be passed on."""

import re
from collections.abc import Iterable, Mapping


def public_notes(notes: Iterable[str], names: Mapping[str, str], withheld: bool) -> tuple[str, ...]:
    """Shorten the files' names, and if anyone is withheld, drop the notes that count rows."""
    kept = []
    for note in notes:
        for path in sorted(names, key=len, reverse=True):
            note = note.replace(path, names[path])
        if not (withheld and re.search(r"\d", note)):
            kept.append(note)
    return tuple(kept)
