"""Print the study's tables as Markdown and draw its figure: `python summarise.py FOLDER`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import optmdp

FOLDER = Path(sys.argv[1])
ADVERSARIES = ["stationary", "switching", "phased", "trap", "drifting"]
LEARNERS = ["logdet-ftrl", "exp-weights", "lsvi-ucb", "uob-reps"]
LEARNERS += ["po-lsbe", "log-barrier", "dilated-bonus", "glap"]


def runs(study):
    return optmdp.load_results(FOLDER / study).table()


def show(title, table, rows, columns, order=None):
    means = table.pivot_table("ratio", rows, columns)
    means = means[[name for name in order if name in means]] if order else means
    print(f"\n### {title}\n\n| | " + " | ".join(map(str, means.columns)) + " |")
    print("|---" + "|--:" * means.shape[1] + "|")
    for name, row in means.iterrows():
        cells = ["" if x != x else f"{x:.3f}" if abs(x) < 0.1 else f"{x:.2f}" for x in row]
        print(f"| {name} | " + " | ".join(cells) + " |")


def tables():
    learners = runs("learners")
    longest = learners.query("episodes == 1e6")
    show(
        "K = 1e6, ours", longest.query("learner == 'logdet-ftrl'"), "mdp", "adversary", ADVERSARIES
    )
    for episodes, table in learners.groupby("episodes"):
        fixed = table.adversary == "stationary"
        show(f"K = {episodes:,}, stationary", table[fixed], "mdp", "learner", LEARNERS)
        means = table[~fixed].groupby(["mdp", "learner", "adversary"]).ratio.mean()
        worst = means.groupby(["mdp", "learner"]).max().reset_index()
        show(f"K = {episodes:,}, the worst changing adversary", worst, "mdp", "learner", LEARNERS)
    show("trap", runs("trap"), "learner", "mdp")
    for mdp, table in runs("ablations").groupby("mdp"):
        show(f"ablations on {mdp}", table, "learner", "adversary", ADVERSARIES)
    show("growth", runs("growth"), "mdp", "learner")
    show("paper presets", runs("paper"), "learner", ["mdp", "episodes"])


def figure():
    curves = optmdp.load_results(FOLDER / "learners").curves()
    curves = curves.query("episodes == 1e6 and mdp == 'riverswim'")
    shown = {"logdet-ftrl": "C0", "po-lsbe": "C2", "lsvi-ucb": "C3"}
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
