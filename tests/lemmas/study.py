"""The long versions of the tests, as Markdown: `python -m tests.lemmas.study [PART ...]`.

The parts are `tuning`, `held-out`, `awkward` and `faults`. It exits with 1 if a target is missed.
"""

import sys

from optmdp.lemmas import verify
from tests.lemmas import awkward, textbook
from tests.lemmas.faults import FAULTS

SEEDS = range(0, 10_000, 1000)  # far apart, since trial i has the seed `seed + i`


def reports(lemma, **options):
    return [verify(lemma, seed=seed, **options)[0] for seed in SEEDS]


def refuted(lemma, **options):
    return sum(report.verdict == "violated" for report in reports(lemma, **options))


def inequalities(lemmas):
    header = "least ratio, plain", "searched", "within 3%", "violated"
    yield True, "inequality", *header, "refuted at 0.9", "refuted without a hypothesis"
    for lemma in lemmas:
        found = reports(lemma())
        close = sum(abs(report.ratio - 1) <= 0.03 for report in found)
        wrong = sum(report.verdict == "violated" for report in found)
        counts = [refuted(lemma(), scale=0.9)]
        counts += [refuted(lemma(dropped=True))] if lemma.hypothesis else []
        ratios = min(r.claims[0].plain_ratio for r in found), min(r.ratio for r in found)
        met = min(close, *counts) >= 9 and not wrong
        yield met, lemma.__name__, *(f"{x:.4f}" for x in ratios), close, wrong, *counts


def awkward_claims():
    yield True, "claim", "is", "violated"
    for sides in awkward.TRUE + awkward.FALSE:
        count, true = refuted(awkward.lemma_of(sides)), sides in awkward.TRUE
        yield count == 0 if true else count >= 9, sides.__name__, true, count


def faults():
    yield True, "in", "fault", "violates"
    for part, planted in FAULTS.items():
        for name, fault in planted.items():
            verdicts = fault.verdicts()
            caught = [str(lemma) for lemma, verdict in verdicts.items() if verdict == "violated"]
            yield len(caught) == len(verdicts), part, name, ", ".join(caught)


PARTS = {
    "tuning": lambda: inequalities(textbook.TUNING),
    "held-out": lambda: inequalities(textbook.HELD_OUT),
    "awkward": awkward_claims,
    "faults": faults,
}

if __name__ == "__main__":
    missed = 0
    for part in sys.argv[1:] or PARTS:
        print(f"\n### {part}\n")
        for row, (met, *cells) in enumerate(PARTS[part]()):
            print("|", " | ".join(map(str, cells)), "|", "" if met else "**missed**", flush=True)
            print("|---" * len(cells) + "|\n" if row == 0 else "", end="")
            missed += not met
    sys.exit(missed > 0)
