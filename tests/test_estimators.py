import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold

from fairrec import InputError, demo_frames
from fairrec.estimators import IndependentPMF, LogisticPMF

RATINGS = demo_frames()["ratings"].assign(
    user=lambda t: "u" + t["user"].astype(str), group=lambda t: np.where(t["item"] % 2, "a", "b")
)
X, Y = RATINGS[["user", "item"]], RATINGS["rating"] >= 4


def test_a_grid_search_finds_the_sensible_setting():
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        LogisticPMF(), {"regularization": [0.001, 0.5, 500]}, scoring="roc_auc", cv=folds
    )
    assert search.fit(X, Y).best_params_ == {"regularization": 0.5}
    assert search.best_score_ > 0.75


def test_unknown_ids_get_a_prior():
    chances = LogisticPMF().fit(X, Y).predict_proba([["stranger", -1]])
    assert chances[0, 1] == pytest.approx(Y.mean(), abs=0.15)


def test_eta_closes_the_gap():
    X3, odd = RATINGS[["user", "item", "group"]], RATINGS["group"] == "a"
    y = RATINGS["rating"] >= np.where(odd, 3, 4)
    scores = clone(IndependentPMF(eta=100)).fit(X3, y).predict_proba(X3)[:, 1]
    assert y[odd].mean() - y[~odd].mean() > 0.1
    assert abs(scores[odd].mean() - scores[~odd].mean()) < 0.005


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        LogisticPMF().predict(X)
    with pytest.raises(InputError, match="two classes"):
        LogisticPMF().fit(X, RATINGS["rating"])
    with pytest.raises(InputError, match="user, item, group"):
        IndependentPMF().fit(X, Y)


def test_seeds_and_jobs_mean_what_they_do_in_scikit_learn():
    def scores(**settings):
        return LogisticPMF(regularization=0.5, **settings).fit(X, Y).decision_function(X)

    np.testing.assert_array_equal(scores(n_jobs=-1), scores(n_jobs=None))
    assert not np.array_equal(scores(random_state=None), scores(random_state=None))
    np.testing.assert_array_equal(*(scores(random_state=np.random.RandomState(1)) for _ in "ab"))


@pytest.mark.parametrize("ids", [X, demo_frames()["ratings"][["user", "item"]]])
def test_swapped_columns_are_noticed(ids):
    model = LogisticPMF(regularization=0.5, sweeps=1)
    with pytest.raises(InputError, match="'user' should be column 1"):
        model.fit(ids[["item", "user"]], Y)
    named = ids.set_axis(["a", "b"], axis=1)
    with pytest.raises(InputError, match="it has b, a, and the model was fitted to a, b"):
        model.fit(named, Y).predict(named[["b", "a"]])
    with pytest.raises(InputError, match="the first holds items"):
        model.fit(ids.to_numpy(), Y).predict(ids.to_numpy()[:, ::-1])
    assert len(model.predict(ids.to_numpy()[:3])) == 3
