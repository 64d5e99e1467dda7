"""Print the study's tables as Markdown, and draw FOLDER/study.png: `python summarise.py FOLDER`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import optmdp
from optmdp.experiments.report.figures import drawing, learner_styles, rendered
from optmdp.experiments.report.intervals import estimate
from optmdp.experiments.report.plots import regret_figure
from optmdp.experiments.report.replicates import learner_specs, over_seeds

FOLDER = Path(sys.argv[1])
SETTINGS = ["fixed-short", "fixed-long", "changing-short", "changing-long", "routing", "battery"]
DRAWN = ["logdet-ftrl", "tracker", "psrl", "lsvi-ucb", "po-lsbe"]
PANELS = [("fixed-long", "riverswim", "stationary"), ("changing-long", "riverswim", "trap")]
PANELS += [("routing", "routing-0", "routing-0.npy")]
PROBLEM = ["mdp", "adversary"]


def runs(setting):
    """Every test run of a setting: the tuned learners', and ours as they ship."""
    tables = []
    for folder in sorted(FOLDER.glob(f"{setting}*")):
        # An earlier tuning's winners have lost their names to the latest.
        names, table = (
            pd.read_csv(folder / "trials.csv").learner,
            optmdp.load_results(folder).table(),
        )
        tables.append(table[table.learner.isin(names)])
        untuned = optmdp.load_results(folder / "untuned").table()
        tables.append(untuned.assign(learner=untuned.learner + ", untuned"))
    if not tables:
        return None
    table = pd.concat(tables)
    for learner, error in table.dropna(subset="error").groupby("learner").error.first().items():
        print(f"{learner} is left out of {setting}, as a run failed: {error}", file=sys.stderr)
        table = table[table.learner != learner]
    return table


def number(value):
    return "" if np.isnan(value) else f"{value:.3f}" if abs(value) < 0.095 else f"{value:.2f}"


def typical(table):
    """The geometric mean over problems. Bold beats every other tuned learner, seed by seed."""
    by_problem = table.groupby(["learner", *PROBLEM]).dynamic_ratio.mean()
    means = np.exp(np.log(by_problem).groupby("learner").mean())
    cells = means.map(number)
    by_seed = np.log(table.set_index(["seed", "learner"]).dynamic_ratio).groupby(
        ["seed", "learner"]
    )
    logs = by_seed.mean().unstack()
    first, *others = (name for name in means.sort_values().index if "untuned" not in name)
    if all(estimate(logs[other] - logs[first]).ends[0] > 0 for other in others):
        cells[first] = f"**{cells[first]}**"
    return cells


def worst(table):
    """Problems whose losses cancel have no ratio, and are left out."""
    return table.groupby(["learner", *PROBLEM]).ratio.mean().groupby("learner").max().map(number)


def attacks():
    found = pd.DataFrame(json.loads(file.read_text()) for file in FOLDER.glob("attacks/*.json"))
    cells = [
        f"{row.regret:,.0f} ± {row.margin:,.0f} ({row.builtin_regret:,.0f})"
        for row in found.itertuples()
    ]
    title = (
        f"Regret at K = {found.episodes[0]:,} under `attack`, with {found.budget[0]} runs to search"
    )
    table = found.assign(cell=cells).pivot(index="name", columns="place", values="cell")
    markdown(f"{title} (and against the worst built-in adversary)", table)


def markdown(title, cells):
    cells = cells.loc[
        sorted(cells.index, key=lambda name: (name.split(",")[0] not in DRAWN[:2], name))
    ]
    print(f"\n### {title}\n\n| | " + " | ".join(cells.columns) + " |")
    print("|---" + "|--:" * cells.shape[1] + "|")
    for name, row in cells.fillna("").iterrows():
        print(f"| {name} | " + " | ".join(row) + " |")


def figure():
    panels = [
        [
            s
            for s in over_seeds(optmdp.load_results(FOLDER / setting))
            if (s.mdp, s.adversary) == (mdp, adversary) and s.learner in DRAWN
        ]
        for setting, mdp, adversary in PANELS
        if (FOLDER / setting).exists()
    ]
    with drawing():
        drawn = regret_figure(panels, learner_styles(learner_specs(panels[0])), "dynamic_regret")
        (FOLDER / "study.png").write_bytes(rendered(drawn))


tables = {setting: table for setting in SETTINGS if (table := runs(setting)) is not None}
for title, measure in [
    ("Dynamic regret over the uniform policy's: the geometric mean over problems", typical),
    ("Regret over the uniform policy's, on each learner's worst problem", worst),
]:
    markdown(title, pd.DataFrame({setting: measure(table) for setting, table in tables.items()}))
attacks()
figure()
