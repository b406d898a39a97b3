import hashlib
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd
from typer.testing import CliRunner

import fairrec
from fairrec import InputError, Reranker
from fairrec.audit.spec import Spec, parse
from fairrec.cli import app
from fairrec.hosting.service import Service, Task
from fairrec.output import left_over
from fairrec.reading.tables import read_table
from fairrec.steps import Popularity
from fairrec.store.config import Config
from tests.shipping.synthetic import ERA, SIZE, audited, frames, rows
from tests.support import finish

FORMAT_1 = Path(__file__).with_name("format-1")
CANDIDATES = frames()["candidates"]
POPULARITY, ALIGN, BALANCE = ({"kind": kind} for kind in ("popularity", "align", "balance"))
DIVERSIFY = {"kind": "diversify", "strength": 4}
HISTORY, FLOOR = BALANCE | {"target": "history"}, BALANCE | {"floor": 0.5}
SIDES = ["gender", "genres"]

VARIANTS = {
    "as is": lambda t: t,
    "ranks": lambda t: t.drop(columns="score"),
    "ties": lambda t: t.assign(score=t["score"].round()).drop(columns="rank"),
    "offset": lambda t: t.assign(score=t["score"] + 1e9),
    "ragged": lambda t: t[t["rank"] <= 1 + t["user"] % 60].sample(frac=1, random_state=0),
    "repeats": lambda t: pd.concat([t, t[::97], t[t["rank"] == 1].assign(rank=2.5)[::3]]).drop(
        columns="score"
    ),
}


@cache
def balanced():
    return audited([POPULARITY, BALANCE]).reranker("fixed")


@pytest.mark.parametrize(
    ("steps", "attribute", "kind", "variant"),
    [
        ([POPULARITY], ERA, "lists", "offset"),
        ([BALANCE], ERA, "lists", "repeats"),
        ([ALIGN], ERA, "scores", "ties"),
        ([ALIGN], "gender", "scores", "as is"),
        ([ALIGN, POPULARITY], "gender", "scores", "ties"),
        ([{"kind": "diversify", "mil": 0.95}], ERA, "lists", "ranks"),
        ([POPULARITY, DIVERSIFY, BALANCE], ERA, "scores", "ragged"),
        ([BALANCE, DIVERSIFY], ERA, "lists", "ragged"),
        ([FLOOR], "seller", "scores", "as is"),
        ([HISTORY], SIDES, "lists", "as is"),
    ],
)
def test_the_audit_and_the_reranker_make_the_same_lists(steps, attribute, kind, variant):
    candidates, seen = VARIANTS[variant](CANDIDATES), frames()["ratings"]
    audit = audited(steps, attribute, kind, candidates)
    reranker, lists = audit.reranker("fixed"), audit.lists()
    candidates = candidates.merge(frames()["users"])
    assert rows(reranker.rerank(candidates, seen=seen)) == rows(lists, "fixed")
    assert (rows(lists, "fixed") == rows(lists, "plain")) == (steps == [ALIGN] and attribute != ERA)

    if variant != "repeats":  # with no ranks, one request has no slot for a repeat to waste
        some = candidates[candidates["user"] < 160]
        batch = reranker.rerank(some).groupby("user")["item"].agg(list)
        for (user, gender), own in some.groupby(["user", "gender"]):
            own = own.sort_values("rank") if "rank" in own else own
            one = reranker.rerank_one(own["item"], own.get("score"), user=user, user_group=gender)
            assert one.tolist() == batch[user]


def test_popularity_equals_a_join_and_sort_in_pandas():
    counts = frames()["ratings"]["item"].value_counts()
    table = CANDIDATES.assign(score=CANDIDATES["score"] + 10)
    new = table["score"] / table["item"].map(counts).fillna(1) ** 0.3
    best = table.loc[new.sort_values(ascending=False).index].groupby("user").head(SIZE)
    expected = best.assign(rank=best.groupby("user").cumcount() + 1)
    assert rows(audited([POPULARITY]).reranker("fixed").rerank(table)) == rows(expected)


def test_the_cost_is_that_of_users_whom_the_fit_never_saw():
    """Prices for 120 sellers overfit 400 users, and an audit of half of them shows how much."""
    audit = audited([FLOOR], "seller")
    [claimed] = [s for s in audit.reranker("fixed").remedy.evidence if "floors" in s]
    claimed = float(claimed.split(": ")[1].split("%")[0]) / 100

    first = CANDIDATES["user"] % 2 == 0
    reranker = audited([FLOOR], "seller", candidates=CANDIDATES[first]).reranker("fixed")
    items = frames()["items"].set_index("item")["seller"]
    rated = pd.concat([frames()["ratings"], frames()["heldout"]])["item"].unique()

    def lacking(candidates):
        lists = reranker.rerank(candidates, seen=frames()["ratings"])
        exposure = (1 / np.log2(lists["rank"] + 1)).groupby(lists["item"].map(items)).sum()
        owed = 0.5 * items[rated].value_counts(normalize=True) * exposure.sum()
        return owed.sub(exposure, fill_value=0).clip(lower=0).sum() / owed.sum()

    assert lacking(CANDIDATES[~first]) > lacking(CANDIDATES[first]) + 0.04
    assert claimed == pytest.approx(lacking(CANDIDATES[~first]), abs=0.025)


def test_balance_holds_for_new_users_on_movielens(real_data):
    names = {"sep": ":", "header": None, "usecols": [0, 2, 4], "names": ["user", "item", "rating"]}
    ratings = pd.read_csv(real_data / "ml-1m/ratings.dat", **names)
    movies = (real_data / "ml-1m/movies.dat").read_text("latin-1").splitlines()
    year = pd.Series({int(m.split("::")[0]): int(m.split("::")[1][-5:-1]) for m in movies})
    liked = csr_array((np.ones(len(ratings), "f4"), (ratings["user"], ratings["item"])))
    factors = randomized_svd(liked, 16, n_iter=2, random_state=0)[2]
    score = np.where(liked.toarray(), -1, liked @ factors.T @ factors)[1:]
    best = np.argpartition(-score, 100, axis=1)[:, :100]
    scores = pd.DataFrame({"user": np.arange(1, 6041).repeat(100), "item": best.ravel()})
    scores["score"] = np.take_along_axis(score, best, axis=1).ravel()

    known, target = scores["user"] % 2 == 0, {"1990 or earlier": 0.55, "1991 or later": 0.45}
    audit = fairrec.run_audit(
        ratings[ratings["user"] % 2 == 0],
        items=year.rename("year").rename_axis("item").reset_index(),
        attribute={"column": "year", "cuts": [1990]},
        systems={"mine": {"scores": scores[known], "steps": [BALANCE | {"target": target}]}},
        evaluation={"resamples": 0},
    )
    lists = audit.reranker("mine").rerank(scores[~known])
    share = np.average(lists["item"].map(year) > 1990, weights=1 / np.log2(lists["rank"] + 1))
    before = scores[~known].sort_values("score").groupby("user").tail(10)["item"].map(year) > 1990
    assert abs(share - 0.45) < 0.02 and before.mean() > 0.55


def test_new_users_and_items():
    reranker = balanced()
    # A new item is neither divided nor priced: all of these keep their order.
    items, scores = [f"new{n}" for n in range(8)], np.arange(8.0)
    assert reranker.rerank_one(items, scores, user="stranger").tolist() == items[:2:-1]
    with pytest.warns(UserWarning, match="8 of 8 candidates are items that the remedy does not"):
        reranker.rerank(pd.DataFrame({"user": 1, "item": items, "score": scores}))
    assert reranker.rerank_one(["i1", "i1", "i2", "i3"], [1, 900, np.nan, 2]).tolist() == [
        "i1",
        "i3",
    ]
    assert not len(reranker.rerank_one([], [])) and reranker.rerank(CANDIDATES[:0]).empty


def test_a_list_depends_on_nobody_else_nor_on_the_type_of_an_id():
    whole, own = rows(balanced().rerank(CANDIDATES)), CANDIDATES[CANDIDATES["user"] == 107]
    for kind in (int, float, str, "category"):
        lists = balanced().rerank(own.astype({"user": kind}))
        assert len(lists) == SIZE and rows(lists.astype({"user": int})) <= whole
    twice = pd.concat([own.assign(request="a"), own.assign(request="b")])
    lists = balanced().rerank(twice)
    assert list(lists) == ["request", "user", "item", "rank"] and len(rows(lists)) == SIZE
    assert len(balanced().rerank(twice.drop(columns="user"))) == 2 * SIZE


def test_users_with_equal_scores_are_parted_so_that_targets_hold():
    same = CANDIDATES.assign(item=np.tile(CANDIDATES["item"][:60], 400)).drop(columns="score")
    audit = audited([{"kind": "diversify", "mil": 0.9}], candidates=same)
    lists = audit.reranker("fixed").rerank(same.assign(user=same["user"] + 10_000))
    counts = lists["item"].value_counts()
    assert 1 - (counts * (counts - 1)).sum() / (SIZE * 400 * 399) == pytest.approx(0.9, abs=0.02)


def test_align_gives_groups_of_users_the_same_scores():
    shifted = CANDIDATES.merge(frames()["users"]).drop(columns="rank")
    shifted["score"] += 3 * (shifted["gender"] == "F")
    reranker = audited([ALIGN], "gender", "scores", shifted.drop(columns="gender")).reranker(
        "fixed"
    )
    lists = reranker.rerank(shifted, scores=True).merge(frames()["users"])
    assert np.ptp(lists.groupby("gender")["score"].mean()) < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="score"), "fitted to scores"),
        (lambda t: t.rename(columns={"item": "movie"}), "one column named item"),
        (lambda t: t.assign(score="high"), "score must hold numbers"),
        (lambda t: t.assign(user=1), "same rank"),
        (lambda t: t.assign(user=None), "has no user"),
    ],
)
def test_bad_candidates_are_named(change, message):
    with pytest.raises(InputError, match=message):
        balanced().rerank(change(CANDIDATES))


def test_a_missing_or_wrong_group_of_users_is_named():
    reranker = Reranker.load(FORMAT_1 / "history.json")
    with pytest.raises(InputError, match=r"group by gender: one of 'F', 'M'\. Give"):
        reranker.rerank(CANDIDATES)
    with pytest.raises(InputError, match="It got 'woman'"):
        reranker.rerank_one(["i1"], user_group="woman")
    assert reranker.rerank_one(["i1"], user_group="").tolist() == ["i1"]


@pytest.mark.parametrize("name", ["chain", "history", "users"])
def test_format_1_gives_the_same_lists_for_ever(name):
    """The fixtures are never regenerated."""
    lists = Reranker.load(FORMAT_1 / f"{name}.json").rerank(
        pd.read_csv(FORMAT_1 / "candidates.csv")
    )
    pd.testing.assert_frame_equal(lists, pd.read_csv(FORMAT_1 / f"{name}.csv"))


def resealed(change):
    def damage(text):
        content = json.loads(text)
        del content["sha256"]
        change(content)
        canonical = json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)
        return json.dumps(content | {"sha256": hashlib.sha256(canonical.encode()).hexdigest()})

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "not whole JSON"),
        (lambda text: "[" * 100_000, "not whole JSON"),
        (lambda text: "[]", "not a remedy"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer fairrec.*Upgrade"),
        (lambda text: text.replace('"beta":0.3', '"beta":0.8'), "does not match its checksum"),
        (resealed(lambda c: c["items"].pop()), "one entry for each item"),
        (resealed(lambda c: c["steps"][0].update(kind="shuffle")), "kind 'shuffle'.*Upgrade"),
        (resealed(lambda c: c["steps"][0].pop("kind")), "damaged: steps.0: it has no kind"),
        (resealed(lambda c: c["steps"][0]["target"].reverse()), "does not rise"),
        (resealed(lambda c: c["steps"][3].update(prices=[[0.0]])), "group that the step does not"),
        (resealed(lambda c: c["steps"][2].update(prices=[[1], 2])), "damaged: steps.2"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(damage, message, tmp_path):
    (tmp_path / "r.json").write_text(damage((FORMAT_1 / "chain.json").read_text("utf-8")), "utf-8")
    with pytest.raises(InputError, match=message):
        Reranker.load(tmp_path / "r.json")


def test_reformatting_is_no_damage(tmp_path):
    content = json.loads((FORMAT_1 / "chain.json").read_bytes())
    text = json.dumps(content, indent=4, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(text.encode("utf-8-sig"))
    assert len(Reranker.load(tmp_path / "r.json").remedy.steps) == 4


def test_serving_imports_nothing_heavy():
    program = f"""
import sys, fairrec
reranker = fairrec.Reranker.load({str(FORMAT_1 / "chain.json")!r})
print(len(reranker.rerank_one(["i1", "i2"], [2, 1])), "pandas" in sys.modules)
import pandas
print(len(reranker.rerank(pandas.read_csv({str(FORMAT_1 / "candidates.csv")!r}))) > 0)
print({{"streamlit", "numba", "scipy"}} & set(sys.modules))"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == ["2", "False", "True", "set()"], printed.stderr


def test_the_results_hold_a_file_for_each_remedy_and_no_user(tmp_path):
    data = dict(frames())
    data = {
        k: t.assign(user="who" + t["user"].astype(str)) if "user" in t else t
        for k, t in data.items()
    }
    lists = {"lists": data.pop("candidates")}
    steps = {"../Mine": [POPULARITY], "mine": [DIVERSIFY], "plain": []}
    systems = {name: lists | {"steps": own} for name, own in steps.items()}
    systems["built in"] = {"model": "popular", "steps": [POPULARITY]}
    audit = fairrec.run_audit(**data, attribute=ERA, systems=systems, evaluation={"resamples": 100})
    audit.write(tmp_path / "out")
    files = {path.name: path.read_text("utf-8") for path in tmp_path.rglob("*.json")}
    assert {"Mine.json", "mine_2.json", "plain_balance.json"} <= set(files)
    assert not {"plain.json", "built_in.json"} & set(files)
    assert not any("who1" in text for text in files.values())
    with pytest.raises(InputError, match="nothing to ship"):
        audit.reranker("built in")


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    candidates = pd.read_csv(FORMAT_1 / "candidates.csv")
    candidates[["user", "gender"]].drop_duplicates().to_csv("users.csv", index=False)
    renamed = candidates.drop(columns="gender").rename(columns={"user": "User-ID", "item": "sku"})
    renamed.to_csv("candidates.csv", sep=";", decimal=",", index=False)

    def run(*more, source="candidates.csv", out="new/lists.csv"):
        command = ["rerank", str(FORMAT_1 / "history.json"), source, "--out", out, *more]
        return CliRunner().invoke(app, command)

    assert run("--users", "users.csv").exit_code == 0
    assert Path("new/lists.csv").read_text() == (FORMAT_1 / "history.csv").read_text()
    first = pd.read_csv("new/lists.csv").query("rank == 1")[["user", "item"]]
    first.to_csv("seen.csv", index=False)
    candidates.assign(item="x" + candidates["item"]).to_csv("other.csv", index=False)
    for refused, message in (
        (run(), "needs each user's group"),
        (run(out="candidates.csv"), "would overwrite"),
        (run(source="other.csv"), "knows none of the items"),
    ):
        assert refused.exit_code == 2 and message in refused.output

    command = ["rerank", str(FORMAT_1 / "chain.json"), "candidates.csv", "--out", "lists.parquet"]
    assert CliRunner().invoke(app, [*command, "--seen", "seen.csv"]).exit_code == 0
    expected = Reranker.load(FORMAT_1 / "chain.json").rerank(candidates, seen=first)
    assert rows(pd.read_parquet("lists.parquet")) == rows(expected)
    assert expected.merge(first).empty


def test_a_guest_gets_no_remedys_file():
    service, data = Service(Config.from_environment()), frames()
    tables = {name: read_table(frame, name) for name, frame in data.items()}
    files = {name: name for name in ("ratings", "items")}
    spec = parse(Spec, {"data": files, "systems": {"mine": {"lists": "candidates"}}})
    owner, task = service.create("owner", spec, tables), Task("shipment", "mine", Popularity())
    assert '"popularity":[' in finish(service, owner, task).json
    guest = service.open(owner.address, "guest")
    assert isinstance(service.finished(guest, task), InputError)
    with pytest.raises(InputError, match="owner"):
        service.ask(guest, task)


def test_an_earlier_remedy_stays_in_the_folder_and_is_known_as_left_over(tmp_path):
    remedy = tmp_path / "remedies" / "fixed.json"
    written = audited([POPULARITY]).write(tmp_path)
    assert remedy in written
    assert left_over(tmp_path, written) == []
    assert left_over(tmp_path, audited([]).write(tmp_path)) == [remedy]
