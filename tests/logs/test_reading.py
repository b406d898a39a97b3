"""However a log is saved, its exposure and click rates are those that pandas computes."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec import InputError, run_audit, run_spec
from fairrec.cli import app
from fairrec.data import impressions
from fairrec.data.spec import DataSpec, OutputSpec
from fairrec.hosting import intake
from fairrec.reading import blocks
from fairrec.reading.load import Paths, load
from fairrec.reading.propose import propose_outputs
from tests.logs.synthetic import START, by_fairrec, by_pandas, world
from tests.support import value

LOG, USERS, ITEMS = world()
DISTINCT = LOG.assign(item_id=LOG["item_id"] // 4 * 4 + LOG["position"] - 1)
"""In this log, no list repeats an item."""
SECONDS = (LOG["timestamp"] - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1s")
DAY = LOG["timestamp"].dt.strftime("%Y-%m-%d")


def audit(log, profiles=ITEMS, evaluation=None, where=None, **data):
    side = "items" if "item_id" in profiles else "users"
    return run_audit(
        **{side: profiles},
        attribute=profiles.columns[1],
        systems={"log": {"lists": log, "where": where}},
        evaluation={"resamples": 0} | (evaluation or {}),
        **data,
    )


def read(path, **reading):
    """The dataset, and each impression as (user, day, position, item, click), in order."""
    output, spec = OutputSpec(path.name, "lists"), DataSpec(reading={path.name: reading})
    data = load(spec, Paths(path.parent), [output])[0]
    log = data.logs[output]
    row, slot = np.nonzero(log.items >= 0)
    ids = data.user_ids[log.user[row]], data.item_ids[log.items[row, slot]]
    return data, sorted(
        zip(ids[0], log.day[row], slot + 1, ids[1], log.clicked[row, slot], strict=True)
    )


def rows_of(log):
    columns = log["user_id"].astype(str), SECONDS[log.index] // 86_400, log["position"]
    return sorted(zip(*columns, log["item_id"].astype(str), log["click"] > 0, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_exposure_and_click_rates_equal_pandas(seed, monkeypatch):
    """With deep lists, positions that were not logged, and requests that span parts."""
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    log, users, items = world(seed, requests=300, size=[1, 3, 12, 25][seed])
    log = log.sample(frac=0.8, random_state=seed)
    log = log.drop(columns=[[], ["request_id"], ["timestamp"], ["request_id", "timestamp"]][seed])
    for profiles in (users, items):
        assert by_fairrec(audit(log, profiles)) == pytest.approx(by_pandas(log, profiles), 1e-12)


SAVED = {
    "as it is": lambda log: log,
    "shuffled": lambda log: log.sample(frac=1, random_state=0),
    "newest first": lambda log: log[::-1],
    "no request id": lambda log: log.drop(columns="request_id").sample(frac=1, random_state=0),
    "ids that restart each day": lambda log: log.assign(
        request_id=log.groupby(DAY)["request_id"].rank("dense")
    ),
    "a time for each row": lambda log: log.assign(
        timestamp=log["timestamp"] + pd.to_timedelta(log["position"], "ms")
    ),
    "a zone": lambda log: log.assign(timestamp=log["timestamp"].dt.tz_convert("Asia/Tokyo")),
    "two zones": lambda log: log.assign(
        timestamp=[t.tz_convert(f"Etc/GMT+{n % 2 * 9}") for n, t in enumerate(log["timestamp"])]
    ),
    "T and Z": lambda log: log.assign(timestamp=log["timestamp"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
    "UTC in words": lambda log: log.assign(timestamp=log["timestamp"].dt.strftime("%F %T UTC")),
    "day first": lambda log: log.assign(timestamp=log["timestamp"].dt.strftime("%d.%m.%Y %T")),
    "seconds": lambda log: log.assign(timestamp=SECONDS),
    "milliseconds": lambda log: log.assign(timestamp=SECONDS * 1000),
    "dates as digits": lambda log: log.assign(timestamp=DAY.str.replace("-", "").astype(int)),
    "true and false": lambda log: log.assign(click=log["click"] > 0),
    "yes and no": lambda log: log.assign(click=log["click"].map({1: "Yes", 0: "no"})),
    "blank": lambda log: log.assign(click=log["click"].where(log["click"] > 0)),
    "counts": lambda log: log.assign(click=log["click"] * log["position"]),
    "the time of a click": lambda log: log.assign(click=log["timestamp"].where(log["click"] > 0)),
    "ranks from 0": lambda log: log.assign(position=log["position"] - 1),
    "scores for ranks": lambda log: (
        log.assign(score=1 / log["position"])
        .drop(columns="position")
        .sample(frac=1, random_state=0)
    ),
    "no rank": lambda log: log.drop(columns="position"),
    "an id for each row, and a watch time": lambda log: (
        log.drop(columns="request_id")
        .rename(columns={"timestamp": "served_at"})
        .assign(impression_id=log.index, watch_time=log.index % 7)
    ),
    "a row of totals": lambda log: pd.concat(
        [log.astype({"user_id": "Int64", "item_id": "Int64"}), pd.DataFrame({"position": [90]})]
    ),
    "sent twice": lambda log: pd.concat([log, log[:500].assign(click=0)]),
    "other names": lambda log: log.set_axis(
        ["reqId", "Customer ID", "served_at", "sku", "slot", "is_clicked"], axis=1
    ),
    "a row for each list": lambda log: (
        log.groupby(["request_id", "user_id", "timestamp"])
        .agg(items=("item_id", list), clicks=("click", list))
        .reset_index()
    ),
}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_alike_however_it_is_saved(way, ending, tmp_path):
    saved, path = SAVED[way](LOG), tmp_path / f"log.{ending}"
    if way == "two zones":
        saved = saved.astype({"timestamp": str})
    getattr(saved, f"to_{ending}")(path, index=False)
    data, rows = read(path)
    assert rows == rows_of(LOG)
    assert [len(log.user) for log in data.logs.values()] == [LOG["request_id"].nunique()]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("click", "maybe", "line 1502: 'maybe' in column 'click' does not say whether"),
        ("click", "0.3", "line 1502: '0.3' in column 'click'"),
        ("position", "1.5", "line 1502: '1.5' in column 'position' is no position"),
        ("position", "top", "line 1502: 'top' in column 'position' is not a number"),
        ("timestamp", "2024-13-45 25:00", "line 1502: .* is not a date"),
    ],
)
def test_a_bad_cell_is_named_with_its_line(column, cell, message, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    log = LOG.astype(str)
    log.loc[1500, column] = cell
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "log.csv")


def test_blank_cells_are_counted():
    log = LOG.astype({"item_id": float, "position": float, "user_id": float})
    log.loc[:2, "item_id"], log.loc[5, "position"], log.loc[8:15, "user_id"] = np.nan, -1, np.nan
    log.loc[20:23, "timestamp"] = pd.NaT
    done = audit(log)
    assert by_fairrec(done) == pytest.approx(by_pandas(LOG.drop([0, 1, 2, 5]), ITEMS))
    for said in ("3 rows with no item", "1 row with no rank", "named in 2 requests", "for 1 list"):
        assert any(said in note for note in done.notes), said


DAILY = ["{}.csv", "log_{}.csv.gz", "date={}/part-0.parquet", "{}/impressions.csv"]


def write_daily(folder, pattern, log=LOG):
    for day, rows in log.groupby(DAY):
        (path := folder / pattern.format(day)).parent.mkdir(parents=True, exist_ok=True)
        (rows.to_parquet if "parquet" in pattern else rows.to_csv)(path, index=False)
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("pattern", DAILY)
def test_daily_files_are_one_log_in_a_folder_a_zip_and_an_upload(pattern, tmp_path):
    """Their names give the day, where they have no time."""
    log = LOG if "gz" in pattern else LOG.drop(columns="timestamp")
    paths = write_daily(tmp_path / "log", pattern, log)
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.relative_to(tmp_path))
    assert read(tmp_path / "log")[1] == read(tmp_path / "log.zip")[1] == rows_of(LOG)

    beside = {"items.csv": ITEMS.to_csv(index=False).encode()}
    for files in [[tmp_path / "log.zip"], *[paths] * ("/" not in pattern)]:
        tables, _ = intake.read_files({p.name: p.read_bytes() for p in files} | beside, None, id)
        [(name, kind)] = propose_outputs(tables).items()
        output = OutputSpec(name, kind)
        data = load(DataSpec(), lambda name, _: tables[name], [output])[0]  # noqa: B023
        assert len(tables) == 2 and data.logs[output].describe() == {
            "impressions": len(LOG),
            "lists": 800,
            "positions": 4,
            "clicks": LOG["click"].sum(),
            "first_day": "2024-01-01",
            "last_day": "2024-01-21",
        }


def test_parquet_parts_may_have_categories_nulls_and_other_types(tmp_path):
    log = LOG.assign(
        user_id=LOG["user_id"].astype(str).astype("category"),
        item_id=LOG["item_id"].astype(str).astype("category").cat.add_categories("never shown"),
        click=LOG["click"].map({1: True}),
        arm=LOG["user_id"] % 2,
        payload=[{"a": [1]}] * len(LOG),
    )
    _, second, *_ = write_daily(tmp_path / "log", "{}.parquet", log)
    other = pd.read_parquet(second).astype({"user_id": str, "item_id": str})
    other.astype({"user_id": int, "item_id": float}).to_parquet(second)
    data, rows = read(tmp_path / "log")
    assert rows == rows_of(LOG) and len(data.item_ids) == len(ITEMS)
    arm = audit(tmp_path / "log", where={"arm": 1})
    assert by_fairrec(arm) == pytest.approx(by_pandas(LOG[log["arm"] == 1], ITEMS))
    assert arm.result.users == LOG.loc[log["arm"] == 1, "user_id"].nunique()


def test_a_day_with_no_click_loses_no_other_days_clicks(tmp_path):
    for day in ("2024-01-02", "2024-01-01"):
        quiet = LOG.assign(click=LOG["click"].where((LOG["click"] > 0) & (day != DAY)))
        write_daily(tmp_path / day, "{}.parquet", quiet)
    assert read(tmp_path / "2024-01-02")[1] == rows_of(
        LOG.assign(click=LOG["click"] * (DAY != "2024-01-02"))
    )
    with pytest.raises(InputError, match="'click' that is missing or empty in the first file"):
        read(tmp_path / "2024-01-01")


def test_daily_files_may_be_empty_or_spelled_otherwise_but_not_lack_a_column(tmp_path):
    first, second, third, *_ = write_daily(tmp_path / "log", "{}.csv")
    pd.read_csv(second).rename(columns=str.upper).iloc[:, ::-1].to_csv(second, sep=";", index=False)
    (tmp_path / "log" / "2023-12-31.csv").write_text(first.read_text().splitlines()[0])
    assert read(tmp_path / "log")[1] == rows_of(LOG)
    pd.read_csv(third).drop(columns="click").to_csv(third, index=False)
    with pytest.raises(InputError, match=r"log \(2024-01-03.csv\) has no column 'click'"):
        read(tmp_path / "log")


def test_a_stray_zero_or_a_change_of_base_does_not_shift_the_ranks(tmp_path):
    stray = LOG.assign(position=LOG["position"].where(LOG.index > 1, 0))
    assert by_fairrec(audit(stray)) == pytest.approx(by_pandas(LOG[2:], ITEMS))
    write_daily(
        tmp_path / "log", "{}.csv", LOG.assign(position=LOG["position"] - (DAY < "2024-01-09"))
    )
    with pytest.raises(InputError, match="ranks start at 0 in some parts and at 1 in others"):
        read(tmp_path / "log")


def test_a_written_spec_gives_the_same_numbers_again(tmp_path):
    write_daily(tmp_path / "log", "{}.csv")
    (spec := tmp_path / "a.toml").write_text('[systems.log]\nlists = "log"')
    (first := run_spec(spec)).write(tmp_path / "out")
    pd.testing.assert_frame_equal(run_spec(tmp_path / "out/audit.toml").metrics, first.metrics)
    shown = json.loads(CliRunner().invoke(app, ["inspect", str(tmp_path / "log")]).stdout)
    assert [log["impressions"] for log in shown["logs"].values()] == [len(LOG)]


def test_the_note_on_short_lists_counts_users_and_says_so():
    heaviest = LOG["user_id"].mode()[0]
    cut = (LOG["user_id"] == heaviest) & (LOG["position"] == 4)
    assert cut.sum() > 1
    assert any("1 user had a short list" in note for note in audit(DISTINCT[~cut]).notes)


def test_with_no_request_id_rows_that_share_a_position_all_count():
    log = DISTINCT.drop(columns="request_id").assign(timestamp=DAY)
    done = audit(log)
    assert by_fairrec(done) == pytest.approx(by_pandas(log, ITEMS))
    assert value(done, "log", "short_lists") == 0


@pytest.mark.parametrize("dropped", [[], ["user_id"], ["user_id", "request_id"]])
def test_other_columns_become_attributes_of_users_or_items(dropped, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    log = LOG.merge(USERS).merge(ITEMS).assign(device=lambda rows: rows["request_id"] % 3)
    for profiles in (USERS, ITEMS):
        done = run_audit(
            attribute=profiles.columns[1],
            systems={"log": {"lists": log.drop(columns=dropped)}},
            evaluation={"resamples": 0},
        )
        assert by_fairrec(done) == pytest.approx(by_pandas(LOG, profiles))
    assert done.result.users == [LOG["user_id"].nunique(), 800, len(LOG)][len(dropped)]
    assert any("'device'" in note for note in done.notes) == (not dropped)


def test_a_column_that_could_be_the_users_is_asked_about():
    log = LOG.rename(columns={"user_id": "Kunde"})
    with pytest.raises(InputError, match="which column is the user"):
        audit(log)
    assert audit(log.rename(columns={"Kunde": "household_id"})).result.users < 200
    assert audit(log.drop(columns="Kunde").assign(campaign_id=LOG.index % 2)).result.users == 800
    with pytest.raises(InputError, match="describes users, but no log names any"):
        audit(log.drop(columns="Kunde"), USERS)


def test_row_order_does_not_move_the_intervals():
    for log in (LOG, LOG.drop(columns=["user_id", "request_id"]).drop_duplicates("timestamp")):
        first, second = (
            audit(rows, evaluation={"resamples": 100}).metrics
            for rows in (log, log.sample(frac=1, random_state=0))
        )
        pd.testing.assert_frame_equal(first, second, rtol=1e-5)


def test_where_picks_an_arm_and_the_other_arms_users_are_not_unserved():
    log = LOG.assign(variant=np.where(LOG["user_id"] % 4 < 2, "control", "new"))
    liked = log.query("position == 1").drop_duplicates("user_id")[["user_id", "item_id"]]
    done = audit(log, USERS, where={"Variant": "NEW"}, heldout=liked)
    assert by_fairrec(done) == pytest.approx(by_pandas(log.query("variant == 'new'"), USERS))
    assert (value(done, "log", "served"), value(done, "log", "no_list")) == (1, 0)
    assert value(done, "log", "ndcg") <= 1
    assert any("'variant' seems to tell systems apart" in note for note in audit(log).notes)
    with pytest.raises(InputError, match=r"no row where 'variant' is 'old'.*'control'"):
        audit(log, where={"variant": "old"})


def test_two_systems_that_answer_the_same_requests_are_not_blended():
    both = pd.concat(
        [
            LOG.assign(model="a"),
            world(1)[0][["item_id"]].join(LOG.drop(columns="item_id")).assign(model="b"),
        ]
    )
    with pytest.raises(InputError, match="Column 'model' tells them apart: 'a', 'b'"):
        audit(both)


def test_a_list_size_cuts_a_log_only_if_it_is_set():
    log = world(size=15, requests=100)[0]
    assert audit(log).result.spec.evaluation.list_size == 15
    cut = audit(log, evaluation={"list_size": 10})
    assert by_fairrec(cut) == pytest.approx(by_pandas(log.query("position <= 10"), ITEMS))
    assert any("500 impressions beyond the list size" in note for note in cut.notes)


def test_one_batch_of_lists_with_its_time_is_no_log():
    batch = LOG[LOG["request_id"].isin(LOG.drop_duplicates("user_id")["request_id"])]
    batch = batch.drop(columns="click")
    for rows, is_log in ((batch.assign(timestamp=START), False), (batch, True)):
        assert audit(rows).result.spec.data.reading["log.lists"].log is is_log
    with pytest.raises(InputError, match="so this is a log"):
        audit(LOG, reading={"log.lists": {"log": False}})


def test_one_list_each_stays_plain_wherever_that_matters():
    """Its times may only say when each list was made."""
    rows = LOG[LOG["request_id"].isin(LOG.drop_duplicates("user_id")["request_id"])]
    rows = rows.drop(columns=["click", "request_id"]).rename(columns={"timestamp": "generated_at"})
    liked = LOG.drop_duplicates("user_id")[["user_id", "item_id"]]
    deep = pd.concat([rows.assign(position=rows["position"] + 4 * n) for n in range(3)])
    steps = [{"kind": "diversify", "strength": 0.5}]
    for lists, system, data in [
        (rows, {"steps": steps}, {}),
        (rows[8:], {}, {"heldout": liked}),
        (deep, {}, {}),
    ]:
        timed, plain = (
            run_audit(
                systems={"x": {"lists": x} | system},
                evaluation={"list_size": 2, "resamples": 0},
                **data,
            )
            for x in (lists, lists.drop(columns="generated_at"))
        )
        pd.testing.assert_frame_equal(timed.metrics, plain.metrics)
        assert any("its times are not used" in note for note in timed.notes)


def test_steps_say_why_they_cannot_work():
    rigged = LOG.assign(item_id=LOG["item_id"] // 3 * 3)
    [finding, *_] = audit(rigged, evaluation={"resamples": 200}).findings
    assert "A log holds only what was shown" in finding.remedy
    with pytest.raises(InputError, match="“x”: A log holds only what was shown"):
        run_audit(systems={"x": {"lists": LOG, "steps": [{"kind": "diversify", "mil": 0.9}]}})


def test_a_few_deep_rows_are_left_out_to_fit_and_many_are_refused(monkeypatch):
    monkeypatch.setattr(impressions, "MAX_SLOTS", 800 * 10)
    deep = LOG.assign(position=LOG["position"].where(LOG.index > 2, 50 + np.arange(len(LOG))))
    assert any("3 rows beyond position 4" in note for note in audit(deep).notes)
    with pytest.raises(InputError, match="more than the 8,000 positions"):
        audit(LOG.assign(position=LOG["position"] * 10 - 9))


@pytest.mark.parametrize("attribute", ["item_feature_3", "user_feature_1"])
def test_open_bandit_opens_with_no_settings(real_data, attribute):
    folder = real_data / "open-bandit"
    systems = {name: {"lists": folder / f"{name}.csv"} for name in ("bts", "random")}
    done = run_audit(items=folder / "item_context.csv", attribute=attribute, systems=systems)
    for name in systems:
        log = pd.read_csv(folder / f"{name}.csv").rename(columns={"Unnamed: 0": "user_id"})
        profiles = pd.read_csv(folder / "item_context.csv") if "item" in attribute else log
        profiles = profiles[[f"{attribute[:4]}_id", attribute]]
        expected = by_pandas(log.drop(columns=attribute, errors="ignore"), profiles)
        assert by_fairrec(done, name) == pytest.approx(expected, 1e-12)
    assert "ndcg" not in set(done.metrics["metric"])
    assert "finding" not in set(done.checks.query("system == 'random'")["verdict"])


def test_a_propensity_describes_no_user_even_if_each_row_is_one(tmp_path):
    log = LOG.drop(columns=["user_id", "request_id"])
    log = log.assign(propensity_score=LOG.index % 7 / 10, age=LOG.index % 3 * 20)
    log.to_csv(path := tmp_path / "log.csv", index=False)
    assert list(
        load(DataSpec(), Paths(tmp_path), [OutputSpec(path.name, "lists")])[0].attributes
    ) == ["age"]
