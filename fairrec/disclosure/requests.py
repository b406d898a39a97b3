"""What a guest may ask for, and what she is told when something fails."""

from fairrec.audit.auditor import Auditor
from fairrec.audit.spec import Spec
from fairrec.base import InputError, PublicError
from fairrec.disclosure.population import Population

GUESTS_MAY_SET = frozenset({"list_size", "resamples", "try_remedies", "margin", "baseline"})
"""The keys of `[evaluation]` that leave alone which users and ratings are counted."""

NOT_FOR_GUESTS = "That cannot be shown for this audit's data. Its owner can see why."


def guest_settings(spec: Spec) -> frozenset[str]:
    """The keys of `[evaluation]` that a guest of this audit may change.

    Uploaded lists differ in length, so there the list size decides whose lists count as full.
    """
    return GUESTS_MAY_SET - {"list_size"} if spec.outputs else GUESTS_MAY_SET


def check_guest_change(old: Spec, new: Spec) -> None:
    """Refuse any change but to built-in systems, steps, and settings that count the same people.

    Who is hidden depends on all uploaded systems together, so none of them may be removed either.
    """
    if (new.data, new.attribute, new.scan) != (old.data, old.attribute, old.scan):
        raise InputError("Only the audit's owner can change its files, groups and scan.")
    if set(new.outputs) != set(old.outputs):
        raise InputError("Only the audit's owner can add or remove uploaded lists and scores.")
    free = guest_settings(old)
    if fixed := [
        k for k, value in new.evaluation if k not in free and value != getattr(old.evaluation, k)
    ]:
        raise InputError(
            f"Only the audit's owner can change {', '.join(fixed)}: that decides who is counted."
        )


def guest_error(error: InputError, auditor: Auditor | None) -> InputError:
    """Choose what to tell a guest of a failed job. With no `auditor`, reading the files failed."""
    try:
        return public_error(error, Population.of(auditor) if auditor else None)
    except InputError:
        return public_error(error, None)


def public_error(error: InputError, population: Population | None) -> InputError:
    """An error's message may quote a cell, name a small group or count its members.

    So it is passed on only if the audit hides nothing, and has no uploaded output to count in.
    Otherwise only a `PublicError` tells its cause.
    """
    hides_nothing = population and population.is_everyone
    dataset = population and population.study.dataset
    if hides_nothing and dataset and not (dataset.outputs or dataset.logs):
        return InputError(str(error))
    return InputError(error.public if isinstance(error, PublicError) else NOT_FOR_GUESTS)
