"""Print the study's tables as Markdown and draw its figure: `python summarise.py FOLDER`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import optmdp

FOLDER = Path(sys.argv[1])
ADVERSARIES = ["stationary", "switching", "phased", "trap", "drifting"]
LEARNERS = ["logdet-ftrl", "exp-weights", "lsvi-ucb", "uob-reps"]
LEARNERS += ["po-lsbe", "log-barrier", "dilated-bonus", "glap"]


def runs(study):
    return optmdp.load_results(FOLDER / study).table()


def markdown(title, cells, order=()):
    cells = cells[[name for name in order if name in cells]] if order else cells
    print(f"\n### {title}\n\n| | " + " | ".join(map(str, cells.columns)) + " |")
    print("|---" + "|--:" * cells.shape[1] + "|")
    for name, row in cells.iterrows():
        texts = ["" if np.isnan(x) else f"{x:.3f}" if abs(x) < 0.095 else f"{x:.2f}" for x in row]
        print(f"| {name} | " + " | ".join(texts) + " |")


def means(title, table, rows, columns, order=()):
    markdown(title, table.pivot_table("ratio", rows, columns), order)


def fixed_and_changing(title, table):
    fixed = table.adversary == "stationary"
    means(f"{title}, stationary", table[fixed], "mdp", "learner", LEARNERS)
    each = table[~fixed].groupby(["mdp", "learner", "adversary"]).ratio.mean()
    markdown(f"{title}, changing", each.groupby(["mdp", "learner"]).max().unstack(), LEARNERS)


def exponent(table):
    complete = table.episodes.nunique() == 3
    return np.polyfit(np.log(table.episodes), np.log(table.regret), 1)[0] if complete else np.nan


def tables():
    learners = runs("learners")
    ours = learners.query("episodes == 1e6 and learner == 'logdet-ftrl'")
    means("logdet-ftrl", ours, "mdp", "adversary", ADVERSARIES)
    for episodes, table in learners.groupby("episodes"):
        fixed_and_changing(f"K = {episodes:,}", table)
    fixed_and_changing("held out", runs("held_out"))
    slopes = learners.query("adversary == 'stationary'").groupby(["mdp", "learner"]).apply(exponent)
    markdown("exponents", slopes.dropna().unstack(), LEARNERS)
    means("trap", runs("trap"), "learner", "mdp")
    means("ablations", runs("ablations"), "learner", ["mdp", "adversary"])
    means("growth", runs("growth"), "learner", "mdp")
    means("paper presets", runs("paper"), "learner", ["mdp", "episodes"])


def figure():
    curves = optmdp.load_results(FOLDER / "learners").curves()
    curves = curves.query("episodes == 1e6 and mdp == 'riverswim'")
    shown = {"lsvi-ucb": "C3", "po-lsbe": "C2", "logdet-ftrl": "C0"}
    drawing, panels = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained")
    for panel, adversary in zip(panels, ["stationary", "phased", "trap"], strict=True):
        against = curves[curves.adversary == adversary]
        uniform = against.groupby("episode").uniform_regret.mean() / 1e3
        panel.plot(uniform, "--", color="grey", label="uniform")
        for learner, colour in shown.items():
            by_episode = against[against.learner == learner].groupby("episode").regret
            mean, spread = by_episode.mean() / 1e3, by_episode.std() / 1e3
            panel.plot(mean, color=colour, label=learner)
            panel.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.2)
        panel.set(title=f"riverswim against {adversary}", xlabel="episode")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="regret, in thousands")
    panels[0].legend(frameon=False)
    drawing.savefig(FOLDER / "study.png", dpi=110)


tables()
figure()
