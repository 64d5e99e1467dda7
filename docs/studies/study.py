"""Run the study of docs/study.md, or whatever part of it the folder lacks.

Every learner is tuned with the same number of trials, and then compared on other instances. Ours
are also run as they ship. Last, each learner is attacked.
"""

import argparse
import hashlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import series
from joblib import Parallel, delayed

import optmdp
from optmdp import attacks
from optmdp.experiments.plan.sources import engine_digest

HERE = Path(__file__).parent
OURS = ["logdet-ftrl", "tracker"]
LEARNERS = [*OURS, "psrl", "lsvi-ucb", "uob-reps", "po-lsbe", "log-barrier", "dilated-bonus"]
FORGETTING = ["psrl", "lsvi-ucb"]  # are also attacked as they were tuned for changing losses
TUNING_NETWORKS, TEST_NETWORKS = range(200, 203), range(10)
ATTACKED = {"two arms": "arms.npz", "lock": "lock:horizon=4,actions=2,seed=503"}
SEARCH = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(attacks.__path__[0]).glob("*.py"))))
).hexdigest()


def real_studies(data, folder):
    """Experiment files for the real series. Each market is tested with tuning on the others."""
    folder.mkdir(parents=True, exist_ok=True)

    def saved(name, problem):
        if not (folder / f"{name}.npy").exists():
            series.write(folder, name, *problem)
        return name

    def study(name, tuning, test):
        lines = [f"learner = {json.dumps(LEARNERS)}", "seeds = 5"]
        lines += ["[tune]", "trials = 16", "seeds = 2"]
        for table, names in [("tune.grid", tuning), ("grid", test)]:
            for each in names:
                lines += [
                    f"[[{table}]]",
                    f'mdp."{each}" = "{each}.npz"',
                    f'adversary = "{each}.npy"',
                ]
        (folder / f"{name}.toml").write_text("\n".join(lines) + "\n")
        return folder / f"{name}.toml"

    tuning, test = (
        [saved(f"routing-{seed}", series.routing(data, seed)) for seed in seeds]
        for seeds in (TUNING_NETWORKS, TEST_NETWORKS)
    )
    yield study("routing", tuning, test)
    markets = series.markets(data)
    batteries = [saved(f"battery-{name}", series.battery(markets[name])) for name in markets]
    for name in batteries:
        yield study(name, [other for other in batteries if other != name], [name])


def attacked(place, mdp, name, spec, episodes, budget, folder):
    """One attack's numbers, which are kept for as long as all that they came from stands."""
    file, key = (
        folder / f"{place}, {name}.json",
        [mdp, spec, episodes, budget, engine_digest(), SEARCH],
    )
    if not (file.exists() and json.loads(file.read_text())["key"] == key):
        found = optmdp.attack(mdp, spec, episodes, budget=budget)
        found.save(file.with_name(f"{file.stem}.npy"))
        file.write_text(json.dumps(found.summary() | {"place": place, "name": name, "key": key}))


def attack_all(specs, folder, jobs, episodes, budget):
    folder.mkdir(exist_ok=True)
    np.savez(folder / "arms.npz", features=np.eye(2)[None, None], theta=[[0.0, 1.0]])
    Parallel(jobs)(
        delayed(attacked)(place, mdp, name, spec, episodes, budget, folder)
        for name, spec in specs.items()
        for place, written in ATTACKED.items()
        for mdp in [str(folder / written) if written.endswith(".npz") else written]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results")
    parser.add_argument("--data", type=Path, help="the real series, as series.py reads them")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--trials", type=int, help="for each learner, in place of the files'")
    parser.add_argument("--tiny", action="store_true", help="only see that it all runs")
    given, started = parser.parse_args(), time.monotonic()
    size = {"episodes": 40, "seeds": 2} if given.tiny else {}

    files = sorted(HERE.glob("tuned/*.toml"))
    files += real_studies(given.data, given.folder / "inputs") if given.data else []
    winners = {}
    for file in files:
        out, trials = given.folder / file.stem, 2 if given.tiny else given.trials
        winners[file.stem] = optmdp.tune(
            file, trials=trials, out=out, jobs=given.jobs, **size
        ).winners
        optmdp.run_experiment(file, learner=OURS, out=out / "untuned", jobs=given.jobs, **size)
        print(f"{file.stem} is done at {time.monotonic() - started:.0f} s", file=sys.stderr)

    specs = {name: name for name in LEARNERS}
    specs |= {f"{name}, tuned": winners["changing-long"][name].spec for name in FORGETTING}
    effort = (40, 20) if given.tiny else (5000, 80)
    attack_all(specs, given.folder / "attacks", given.jobs, *effort)
    print(f"The attacks are done at {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
