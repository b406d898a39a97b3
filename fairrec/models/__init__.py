"""Models. To add one, subclass `Model` in a new file and list it here."""

from fairrec.models.als import ALS
from fairrec.models.logistic import IndependentPMF, LogisticPMF
from fairrec.models.popular import Popular
from fairrec.models.scorer import Model
from fairrec.models.walk import P3alpha, RP3beta

MODELS: dict[str, type[Model]] = {
    model.model_fields["model"].default: model
    for model in (LogisticPMF, IndependentPMF, P3alpha, RP3beta, ALS, Popular)
}
