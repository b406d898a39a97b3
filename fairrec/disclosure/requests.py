"""What a guest may ask for, and what she is told when something fails."""

import re

from fairrec.audit.auditor import Auditor
from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.disclosure.population import shown_population, small_names

GUESTS_MAY_SET = frozenset({"list_size", "resamples", "try_remedies", "margin", "baseline"})
"""The keys of `[evaluation]` that leave alone which users and ratings are counted."""

NOT_FOR_GUESTS = "That cannot be shown for this audit's data. Its owner can see why."


def guest_settings(spec: Spec) -> frozenset[str]:
    """The keys of `[evaluation]` that a guest of this audit may change.

    Uploaded lists differ in length, so there the list size decides whose lists count as full.
    """
    return GUESTS_MAY_SET - {"list_size"} if spec.outputs else GUESTS_MAY_SET


def check_guest_change(old: Spec, new: Spec) -> None:
    """Refuse any change but to built-in systems, steps, and settings that count the same people."""
    added = set(new.outputs) - set(old.outputs)
    if (new.data, new.attribute, new.scan) != (old.data, old.attribute, old.scan) or added:
        raise InputError("Only the audit's owner can change its files, groups and scan.")
    free = guest_settings(old)
    if fixed := [
        k for k, value in new.evaluation if k not in free and value != getattr(old.evaluation, k)
    ]:
        raise InputError(
            f"Only the audit's owner can change {', '.join(fixed)}: that decides who is counted."
        )


def public_message(message: str, auditor: Auditor | None) -> str:
    """An error from reading may quote a cell. One from a step may name or count a small group."""
    if auditor is None:
        return NOT_FOR_GUESTS
    try:
        small, population = small_names(auditor.study), shown_population(auditor.study)
    except InputError:
        return NOT_FOR_GUESTS
    may_count_hidden = not population.is_everyone or bool(auditor.spec.outputs)
    counts = re.search(r"\d[\d,]* (lists|users|rows|ratings)", message)
    if (counts and may_count_hidden) or any(repr(group) in message for group in small):
        return NOT_FOR_GUESTS
    return message
