import csv
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from optmdp import run_experiment, write_report
from optmdp.experiments.series import Series, exponent
from tests.experiments.samples import SMALL, write_plug_in

LABELS = ["<script>alert(1)</script>", "=1+1", "_$\\frac{$"]


def lengths(regrets):
    """From {K: [the regret of each seed]}."""
    runs = {
        K: [SimpleNamespace(seed=seed, regret=regret) for seed, regret in enumerate(by_seed)]
        for K, by_seed in regrets.items()
    }
    return [Series("mdp", "adversary", "learner", K, runs[K]) for K in runs]


def test_the_exponent_of_power_laws_has_students_interval():
    slopes = [0.7, 0.75, 0.86]
    fit = exponent(lengths({K: [3 * K**slope for slope in slopes] for K in (10, 1000, 5000)}))
    interval = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert (fit.slope - fit.margin, fit.slope + fit.margin) == pytest.approx(tuple(interval))


def test_the_exponent_is_fitted_only_where_regret_is_positive():
    fit = exponent(lengths({1: [5, -1], 100: [10, 20], 10_000: [100, 200]}))
    assert (fit.slope, fit.first) == (pytest.approx(0.5), 100)
    assert exponent(lengths({100: [10], 1000: [0.0]})) is None
    assert exponent(lengths({100: [10], 1000: [20]})).margin is None


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.texts.add(text.strip())


def test_the_report_stands_alone_keeps_labels_as_text_and_has_the_runs_numbers(cli):
    write_plug_in()
    specs = ["my_learners:Dice", "uniform", "logdet-ftrl", "my_learners:Dice:raises=true"]
    learners = dict(zip([*LABELS, "broken"], specs, strict=True))
    grid = {"mdp": [{"../up": "lock"}, "random"], "learner": learners, "episodes": [100, 400]}
    with pytest.warns(UserWarning, match="on purpose"):
        runs = run_experiment(out="out", seeds=2, **SMALL | grid).table()
    assert cli("report", "out").status == 0

    page = Page(Path("out/report.html"))
    assert "script" not in page.tags
    assert {*LABELS, "ZeroDivisionError: on purpose", "logdet-step", "native"} <= page.texts
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    stems = ["time", "growth-up", "growth-random"]
    stems += [f"regret-k{K}-{mdp}" for K in (100, 400) for mdp in ("up", "random")]
    assert sum(link.startswith("data:") for link in page.links) == len(stems)
    for stem in stems:
        assert Path(f"out/figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert Path(f"out/figures/{stem}.png").read_bytes().startswith(b"\x89PNG")

    for name in ("runs", "curves", "finals", "exponents"):
        with Path(f"out/{name}.csv").open(newline="") as file:
            cells = {row["learner"] for row in csv.DictReader(file)}
        assert "'=1+1" in cells
        assert "=1+1" not in cells
    keys = ["mdp", "episodes"]
    finals = pd.read_csv("out/finals.csv").query("learner == @LABELS[0]").set_index(keys)
    expected = runs.query("learner == @LABELS[0]").groupby(keys).regret.agg(["mean", "std"])
    assert np.allclose(finals.loc[expected.index, ["regret", "deviation"]], expected)
    assert {f"{mean:.{1 if mean < 100 else 0}f}" for mean in expected["mean"]} <= page.texts
    slopes = pd.read_csv("out/exponents.csv").query('learner == "\'=1+1"').slope
    assert slopes.tolist() == pytest.approx([1, 1])  # the uniform policy's regret is linear


def test_a_report_on_runs_without_regret_or_without_a_result():
    run_experiment(out="flat", **SMALL | {"mdp": "random:actions=1", "episodes": [1, 30]})
    assert "Growth in K" in Page(write_report("flat")).texts
    write_plug_in()
    with pytest.warns(UserWarning, match="on purpose"):
        run_experiment(out="failed", **SMALL | {"learner": "my_learners:Dice:raises=true"})
    assert "Failed runs" in Page(write_report("failed")).texts


def test_a_folder_without_results_gets_one_line(cli):
    done = cli("report", "absent")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert not Path("absent").exists()
