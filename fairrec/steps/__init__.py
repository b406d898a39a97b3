"""Steps that follow a model. To add one, subclass `Step` in a new file and list it here."""

from fairrec.steps.align import Align
from fairrec.steps.balance import Balance
from fairrec.steps.diversify import Diversify
from fairrec.steps.popularity import Popularity
from fairrec.steps.step import Step

STEPS: dict[str, type[Step]] = {
    step.model_fields["kind"].default: step for step in (Popularity, Diversify, Align, Balance)
}
