"""Print the benchmarks as Markdown: `python -m tests.benchmarks [TOPIC ...]`."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the thread limit covers it
from threadpoolctl import threadpool_limits

TOPICS = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef rows(" in path.read_text()
)


def amount(value, unit):
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{float(f'{value:.3g}'):g} {unit}"


def verdict(row):
    if row.target is None:
        return ""
    return f"{float(f'{row.target:.3g}'):g}" + ("" if row.ratio >= row.target else " **missed**")


def show(topic):
    print(f"\n### {topic}\n\n| job | baseline | optmdp | baseline's | ratio | target |")
    print("|---|---|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for row in import_module(f"tests.benchmarks.{topic}").rows():
            costs = f"{amount(row.ours, row.unit)} | {amount(row.theirs, row.unit)}"
            ratio = f"{float(f'{row.ratio:.3g}'):g}"
            print(
                f"| {row.job} | {row.baseline} | {costs} | {ratio} | {verdict(row)} |", flush=True
            )


if len(sys.argv) == 2:
    show(sys.argv[1])
else:  # a process each, as a child's peak memory starts from its parent's
    for topic in sys.argv[1:] or TOPICS:
        subprocess.run([sys.executable, "-m", __package__, topic], check=True)
