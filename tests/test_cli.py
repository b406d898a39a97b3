import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec import run_audit, run_spec
from fairrec.audit.spec import Spec
from fairrec.cli import app
from fairrec.models.solver import Solver
from fairrec.paths import DASHBOARD

DATA = '[data]\nratings = "ratings.csv"\nusers = "users.csv"\nitems = "items.csv"\n'
GENDER = '[[attribute]]\ncolumn = "gender"\n'
SPEC = DATA + GENDER


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DASHBOARD / "data", tmp_path / "in")


def audit(folder, spec, *options):
    (folder / "spec.toml").write_text(spec)
    return CliRunner().invoke(
        app, ["audit", str(folder / "spec.toml"), "--out", str(folder / "../out"), *options]
    )


def test_the_files_follow_the_contract_and_the_written_spec_runs_again(folder):
    result, out = audit(folder, SPEC, "--rows", "--sweep"), folder.parent / "out"
    assert result.exit_code == 0, result.output
    assert "Training…" in result.stderr and "NDCG ↑" in result.stdout
    columns = {
        "metrics.csv": "system metric group value low high",
        "checks.csv": "system attribute group topic verdict value reference low high size "
        "size_low size_high sentence metric period",
        "changes.csv": "system metric group value low high before after answer note",
        "trend.csv": "system period metric group value low high partial",
        "curves.csv": "system k group share mi cvs",
        "sweep.csv": "eta auc ks cdf_area change spearman",
        "scores.parquet": "system fold user item group relevant score",
        "lists.parquet": "system fold user rank item",
    }
    tables = {
        name: (pd.read_csv if "csv" in name else pd.read_parquet)(out / name) for name in columns
    }
    assert {name: " ".join(table.columns) for name, table in tables.items()} == columns
    assert len(tables["scores.parquet"]) == 4 * len(pd.read_csv(folder / "ratings.csv"))
    assert (
        tables["lists.parquet"]["rank"].min() == 1
        and tables["lists.parquet"]["user"].dtype == "str"
    )

    written = Spec.from_toml((out / "audit.toml").read_text())
    assert written.data.relevant_from == 4 and Spec.from_toml(written.to_toml()) == written
    assert run_spec(out / "audit.toml").metrics["value"].tolist() == pytest.approx(
        tables["metrics.csv"]["value"].tolist()
    )


def test_a_second_run_trains_nothing_and_one_changed_rating_does(folder, monkeypatch):
    fits, fit = [], Solver.fit
    monkeypatch.setattr(Solver, "fit", lambda *args: fits.append(1) or fit(*args))
    standard = '[systems.x]\nmodel = "logistic_pmf"\nregularization = 1\n'
    standard += "[evaluation]\ntry_remedies = false\n"
    for spec in (SPEC, SPEC, SPEC.replace("gender", "year")):
        assert audit(folder, spec + standard).exit_code == 0
    assert len(fits) == 5
    ratings = pd.read_csv(folder / "ratings.csv")
    ratings.loc[700, "rating"] = 1 if ratings.loc[700, "rating"] >= 4 else 5
    ratings.to_csv(folder / "ratings.csv", index=False)
    assert audit(folder, SPEC + standard).exit_code == 0
    assert len(fits) == 10


@pytest.mark.parametrize(
    ("limit", "status", "message"),
    [
        ('system = "walk"\nmetric = "mil"\nmin = 0.01', 0, "All limits hold"),
        (
            'system = "walk"\nmetric = "ndcg"\ngroup = "F"\nmin = 0.99',
            1,
            "ndcg of “walk” for “F” is 0.",
        ),
        ('metric = "ks"\nmax = 0', 1, "ks of “enhanced”"),
        ('metric = "exposure_share"\nmax = 1', 2, "was not measured"),
        ('metric = "mean_score"\nmax = 1', 2, "group to one of 'F', 'M'"),
        ('metric = "ndgc"\nmax = 1', 2, "try ndcg"),
        ('metric = "ks"', 2, "min, max or both"),
        ('system = "nobody"\nmetric = "ks"\nmax = 1', 2, "'nobody', and there is none"),
    ],
)
def test_limits(folder, limit, status, message):
    result = audit(folder, f"{SPEC}[[limits]]\n{limit}\n")
    assert (result.exit_code, message in result.output) == (status, True), result.output


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "There are no ratings"),
        ("[data", "not valid TOML"),
        (DATA.replace("ratings.csv", "gone.csv"), "gone.csv"),
        (DATA + "threshold = 4\n", "data.threshold: unknown key"),
        (DATA + 'reading."ratings.csv".rating = "stars"\n', "stars"),
        (DATA + "relevant_from = 1\n", "Every training rating is relevant"),
        (DATA + "relevant_from = 9\n", "relevant"),
        (DATA + '[[attribute]]\ncolumn = "sexx"\n', "On offer: "),
        (DATA + '[[attribute]]\ncolumn = "year"\ncuts = [1800]\n', "only one group"),
        ('[data]\nratings = "few.csv"\n', "fewer than the 5 folds"),
        (SPEC + '[systems.x]\nmodel = "svd"\n', "model must be one of logistic_pmf"),
        (SPEC + '[systems.x]\nmodel = "p3alpha"\neta = 1\n', "systems.x.eta: unknown key"),
        (SPEC + '[systems.x]\nmodel = "als"\nregularization = -1\n', "greater than 0"),
        (
            SPEC + '[systems.x]\nmodel = "als"\nsteps = [{kind = "diversify"}]\n',
            "either mil or strength",
        ),
        (SPEC + '[systems.x]\nmodel = "als"\nsteps = [{kind = "balance"}]\n', "attribute of users"),
        (DATA + '[systems.x]\nmodel = "independent_pmf"\n', "Add an [[attribute]]"),
        (
            '[data]\nratings = "clicks.csv"\n[evaluation]\nsplit = "time"\nfolds = 1',
            "evaluation.folds",
        ),
    ],
)
def test_bad_input_gets_one_message(folder, spec, message):
    (folder / "few.csv").write_text("user,item,rating\n1,1,5\n1,2,1\n2,1,4\n")
    result = audit(folder, spec)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert result.stderr.count("Error: ") == 1 and "Traceback" not in result.output


@pytest.mark.parametrize("name", ["audit.toml", "spec.toml"])
def test_results_never_overwrite_an_input(folder, name):
    pd.read_csv(folder / "scores.csv").to_parquet(folder / "scores.parquet")
    (folder / name).write_text(f'{DATA}[systems.x]\nscores = "scores.parquet"')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = CliRunner().invoke(app, ["audit", str(folder / name), "--out", str(folder), "--rows"])
    assert result.exit_code == 2 and "would overwrite the input" in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_real_command_copes_with_an_ascii_pipe(folder):
    command = [
        Path(sys.executable).with_name("fairrec"),
        "audit",
        folder / "audit.toml",
        "--out",
        folder / "out",
    ]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"The report is" in output


@pytest.mark.parametrize(
    ("spec", "options", "status", "message"),
    [
        (DATA, [], 0, "Every check is untested"),
        (DATA, ["--fail-on", "untested"], 1, "Checks with the verdict “untested”"),
        (DATA, ["--fail-on", "finding"], 0, "choose an attribute"),
        (SPEC, ["--fail-on", "finding", "--fail-on", "unclear"], 1, "the verdict “unclear”"),
        (SPEC, ["--fail-on", "bad"], 2, "is not one of"),
    ],
)
def test_a_verdict_can_fail_the_run(folder, spec, options, status, message):
    result = audit(folder, spec, *options)
    assert (result.exit_code, message in result.output) == (status, True), result.output


@pytest.mark.parametrize("out", ["results", "deep/er/results", "in", "../elsewhere"])
def test_the_spec_written_from_python_runs_where_it_lies(folder, out, monkeypatch):
    monkeypatch.chdir(folder.parent)
    (folder / "audit.toml").unlink()
    systems = {"mine": {"lists": folder / "lists.csv"}}
    done = run_audit("in/dataset.zip", attribute="gender", systems=systems)
    target = (folder.parent / "work" / out).resolve()
    monkeypatch.chdir(folder)  # paths mean what they meant when the audit ran
    done.write(target)
    assert str(folder) not in (target / "audit.toml").read_text()
    pd.testing.assert_frame_equal(run_spec(target / "audit.toml").metrics, done.metrics)


def test_a_spec_of_dataframes_says_what_it_lacks(folder):
    run_audit(pd.read_csv(folder / "ratings.csv"), items=folder / "items.csv").write(folder / "out")
    assert "save these DataFrames" in (folder / "out/audit.toml").read_text()
    pd.read_csv(folder / "ratings.csv").to_csv(folder / "out/ratings", index=False)
    assert run_spec(folder / "out/audit.toml").result.ratings == 960


def test_inspect(folder):
    result = CliRunner().invoke(
        app, ["inspect", str(folder / "ratings.csv"), "--items", str(folder / "items.csv")]
    )
    found, ratings = json.loads(result.stdout), pd.read_csv(folder / "ratings.csv")
    assert (found["ratings"], found["users"], found["relevant"]) == (
        len(ratings),
        60,
        (ratings["rating"] >= 4).sum(),
    )
    assert found["attributes"]["year"] == "item"
