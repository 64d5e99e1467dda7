import csv
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy import stats

from optmdp import InputError, load_results, run_experiment, write_report
from optmdp.experiments.report.figures import drawing, learner_styles
from optmdp.experiments.report.plots import regret_figure, sweep_figure
from optmdp.experiments.report.replicates import learner_specs, over_seeds
from optmdp.experiments.report.sweeps import sweeps_of_episodes
from optmdp.experiments.report.tables import escaped
from optmdp.experiments.store.records import Store
from tests.experiments.samples import SMALL, write_plug_in

LABELS = ["<script>alert(1)</script>", "=1+1", "_$\\frac{$"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts, self.ids = set(), [], set(), set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids.add(dict(attributes).get("id"))
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.texts.add(text.strip())


def test_the_report_stands_alone_keeps_labels_as_text_and_has_the_runs_numbers(cli):
    write_plug_in()
    specs = ["my_learners:Dice", "uniform", "logdet-ftrl", "my_learners:Dice:raises=true"]
    learners = dict(zip([*LABELS, "broken"], specs, strict=True))
    grid = {"mdp": {"../up": "lock"}, "learner": learners, "episodes": [100, 400]}
    with pytest.warns(UserWarning, match="on purpose"):
        runs = run_experiment(out="out", seeds=4, **SMALL | grid).table()
    assert cli("report", "out").status == 0

    page = Page(Path("out/report.html"))
    assert "script" not in page.tags
    assert {*LABELS, "ZeroDivisionError: on purpose", "logdet-step", "native"} <= page.texts
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    stems = ["time", "growth-up-stationary", *(f"regret-k{K}-up-stationary" for K in (100, 400))]
    assert sum(link.startswith("data:") for link in page.links) == len(stems)
    for stem in stems:
        assert Path(f"out/figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert Path(f"out/figures/{stem}.png").read_bytes().startswith(b"\x89PNG")

    for name in ("runs", "curves", "finals", "exponents", "differences"):
        with Path(f"out/{name}.csv").open(newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert "'=1+1" in cells
        assert "=1+1" not in cells
    keys = ["mdp", "episodes"]
    finals = pd.read_csv("out/finals.csv").query("learner == @LABELS[0]").set_index(keys)
    expected = runs.query("learner == @LABELS[0]").groupby(keys).regret.agg(["mean", "std"])
    assert np.allclose(finals.loc[expected.index, ["regret", "deviation"]], expected)
    assert {f"{mean:.{1 if mean < 100 else 0}f}" for mean in expected["mean"]} <= page.texts
    slopes = pd.read_csv("out/exponents.csv").query('learner == "\'=1+1"').slope
    assert slopes.tolist() == pytest.approx([1])  # the uniform policy's regret is linear

    by_seed = runs.query("episodes == 400").pivot(index="seed", columns="learner", values="regret")
    rows = pd.read_csv("out/differences.csv").query("episodes == 400").replace("'=1+1", "=1+1")
    assert len(rows) == 3
    for row in rows.itertuples():
        paired = stats.ttest_rel(by_seed[row.learner], by_seed[row.rival])
        assert (row.low, row.high) == pytest.approx(tuple(paired.confidence_interval()))
        assert row.significant == (paired.pvalue < 0.05)

    text = " ".join(page.texts)
    constants = next(r for r in load_results("out") if r.names["learner"] == LABELS[2]).result
    assert f"eta={constants.parameters['eta']:.6g}" in text
    assert "Seeds: 0 to 3" in text
    assert f"numpy={np.__version__}" in text
    assert text.count("Traceback") == 1
    assert {link[1:] for link in page.links if link.startswith("#")} <= page.ids
    assert escaped(LABELS[2]) in Path("out/tables/regret.tex").read_text()
    with pytest.raises(InputError, match="cannot draw the maths"):
        write_report("out", math=True)


def test_the_overview_names_no_winner_where_a_learner_has_no_rival():
    run_experiment(out="out", seeds=3, **SMALL | {"learner": ["uniform", "logdet-ftrl"]})
    run_experiment(out="out", seeds=3, **SMALL | {"adversary": "switching"})
    overview = write_report("out").read_text().split("<h2")[1]
    stationary, switching = overview.split("<tr>")[2:]
    assert re.findall('class="[^"]*best">(?:<i.*</i>)?([^<]*)', stationary) == ["logdet-ftrl"]
    assert "best" not in switching
    assert Path("out/tables/regret.tex").read_text().count("textbf") == 1
    assert Path("out/figures/dynamic-regret-k50-random-states-3-switching.pdf").exists()
    assert not Path("out/figures/dynamic-regret-k50-random-states-3-stationary.pdf").exists()


def test_learners_meet_only_under_one_feedback_and_a_sweep_reaches_the_page():
    feedback = {LABELS[0]: "delayed:by=0", LABELS[1]: "delayed:by=5"}
    run_experiment(out="out", feedback=feedback, **SMALL | {"learner": ["uniform", "psrl"]})
    page = Page(write_report("out"))
    assert "script" not in page.tags
    assert {f"Against stationary under {label}, K = 50" for label in feedback} <= page.texts
    figure = "figures/sweep-delayed-by-k50-random-states-3-stationary-under-delayed.pdf"
    assert figure in page.texts
    assert Path("out", figure).read_bytes().startswith(b"%PDF")
    assert pd.read_csv("out/differences.csv").feedback.tolist() == [LABELS[0], "'=1+1"]
    assert "stationary & =1+1 & " in Path("out/tables/regret.tex").read_text()


def test_a_problem_whose_losses_differ_by_learner_has_their_mean_and_a_winner_by_measure():
    numbers = {"uniform": (10, 110, 91, 300), "psrl": (20, 130, 81, 500)}
    fields = "regret", "uniform_regret", "dynamic_regret", "uniform_dynamic_regret"
    for record in run_experiment(seeds=2, **SMALL | {"learner": list(numbers)}):
        own = dict(zip(fields, numbers[record.names["learner"]], strict=True))
        Store("out").save(replace(record, result=replace(record.result, **own)))
    texts = Page(write_report("out")).texts
    assert {"120", "400"} <= texts
    assert not {"110", "130", "300", "500"} & texts
    for name, best, uniform in ("regret", "10.0", 120), ("dynamic-regret", "81.0", 400):
        table = Path(f"out/tables/{name}.tex").read_text()
        assert re.findall(r"boldmath \$(\S+)", table) == [best]
        assert f"& ${uniform}$" in table


def test_a_learner_has_one_colour_in_every_figure(cli):
    write_plug_in()
    flags = ["--mdp", "random", "--adversary", "stationary", "--episodes", 50, "--out", "out"]
    for learner in "lsvi-ucb", "my_learners:Dice":
        cli("run", "--learner", learner, *flags)
    write_report("out")
    looks = learner_styles(learner_specs(over_seeds(load_results("out"))))

    def shown(file):
        pixels = imread(f"out/{file}.png")[..., :3]
        near = {name: abs(pixels - to_rgb(look["color"])).max(-1) for name, look in looks.items()}
        return {name for name in near if (near[name] < 0.003).sum() > 500}

    assert shown("regret") == {"my_learners:Dice"}
    assert shown("figures/regret-k50-random-stationary") == set(looks)
    elsewhere = learner_styles({"A": "logdet-ftrl", "B": "lsvi-ucb:beta=1", "C": "lsvi-ucb:beta=2"})
    assert looks["lsvi-ucb"] == elsewhere["B"] != elsewhere["C"]


def test_figures_keep_negative_regret_and_tell_good_learners_apart():
    learners = ["logdet-ftrl", "po-lsbe", "uniform"]
    grid = {"adversary": ["stationary", "switching:at=0.45"], "episodes": [300, 8000], "seeds": 2}
    series = over_seeds(run_experiment(mdp="random", learner=learners, **grid))
    looks, changing = learner_styles(learner_specs(series)), series[6:]
    assert min(s.regret for s in changing) < 0
    with drawing():
        [axes] = sweep_figure(sweeps_of_episodes(changing), looks).axes
        drawn = [y for bars in axes.containers if bars.has_yerr for y in bars[0].get_ydata()]
        assert sorted(drawn) == sorted(s.regret for s in changing)
        assert axes.get_ylim()[0] < min(drawn)
        figure = regret_figure([series[1:6:2]], looks)
        assert (figure.axes[0].get_yscale(), figure.get_figwidth()) == ("asinh", 3.25)


def test_characters_that_no_font_has_are_named(monkeypatch):
    monkeypatch.setattr("optmdp.experiments.report.figures._installed", list)
    with pytest.warns(UserWarning, match="no installed font has 河"), drawing(["河 η"]):
        pass


def test_latex_keeps_text_as_text_and_maths_only_if_asked():
    assert escaped("a_b & 5% $x$") == r"a\_b \& 5\% \$x\$"
    assert escaped(r"$\eta_1$ at 5%", maths=True) == r"$\eta_1$ at 5\%"
    assert escaped(r"\input{x}") == r"\textbackslash{}input\{x\}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_tables_compile():
    labels = {"[*] \\bad{ #1 ~^ <|> --": "uniform", '50% "a_b" & $': "logdet-ftrl"}
    run_experiment(out="out", seeds=2, **SMALL | {"learner": labels, "mdp": {"[1]*": "random"}})
    write_report("out")
    body = "\n\n".join(rf"\input{{{path}}}" for path in Path("out/tables").iterdir())
    Path("a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], check=True, capture_output=True)


def test_a_report_on_runs_without_regret_or_without_a_result():
    run_experiment(out="flat", **SMALL | {"mdp": "random:actions=1", "episodes": [1, 30]})
    assert "no two K with positive regret" in Page(write_report("flat")).texts
    write_plug_in()
    with pytest.warns(UserWarning, match="on purpose"):
        run_experiment(out="failed", **SMALL | {"learner": "my_learners:Dice:raises=true"})
    assert "Failed runs" in Page(write_report("failed")).texts


def test_a_bare_assertion_is_described_by_its_line():
    write_plug_in()
    source = Path("my_learners.py").read_text()
    Path("my_learners.py").write_text(
        source.replace('raise ZeroDivisionError("on purpose")', "assert task.horizon == 0")
    )
    with pytest.warns(UserWarning, match=r"my_learners.py:\d+: assert task.horizon == 0"):
        run_experiment(**SMALL | {"learner": "my_learners:Dice:raises=true"})


def test_a_folder_without_results_gets_one_line(cli):
    done = cli("report", "absent")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert not Path("absent").exists()
