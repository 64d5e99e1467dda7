"""What a check of one lemma on one MDP returns, and the file that a violation leaves."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from optmdp.errors import InputError
from optmdp.lemmas.verdicts import Finding, Verdict

FORMAT_VERSION = 2  # 1 lacks the search's fields
SUMMARY_NUMBERS = 1000  # a larger array is shown as its shape


@dataclass(frozen=True, repr=False)
class Report:
    """Evidence, not proof: it says how many trials, policies and test functions are behind it.

    Where the printed statement is known to be false, `verdict` is that of its correction unless
    `as_printed` is set, and `printed_verdict` is always that of the paper's text.
    """

    lemma: Any  # the paper's number
    mdp: str
    claims: list[Finding]
    trials: int
    policies: int
    functions: int
    failure_probability: float
    scale: float
    seed: int
    as_printed: bool
    caveat: str
    solved: list[dict[str, Any]]  # who solved what; a shared run counts for its first lemma
    notes: list[str]  # on backends that failed, and were replaced
    seconds: float
    command: str | None  # replays it, if everything was given as a spec

    @property
    def deciding(self) -> list[Finding]:
        return [finding for finding in self.claims if self.as_printed or not finding.erratum]

    @property
    def verdict(self) -> Verdict:
        return _overall(self.deciding)

    @property
    def printed_verdict(self) -> Verdict:
        return _overall(self.claims)

    @property
    def violations(self) -> int:
        """The trials that failed, for the claim with the most."""
        return max((finding.failures for finding in self._biting), default=0)

    @property
    def ratio(self) -> float | None:
        """The worst ratio of a left side to its right: how far the bounds could shrink."""
        ratios = (f.ratio for f in self._biting if not f.auxiliary)
        return max((ratio for ratio in ratios if ratio is not None), default=None)

    @property
    def _biting(self) -> list[Finding]:
        return [finding for finding in self.deciding if finding.verdict is not Verdict.VACUOUS]

    @property
    def searched(self) -> int:
        """The cases that the search tried."""
        return sum(finding.searched for finding in self.claims)

    @property
    def worst_case(self) -> dict[str, Any] | None:
        """The case that attains `ratio`: its claim, sides, witness and, if searched, draws."""
        cases = (f for f in self._biting if f.worst_case and f.ratio == self.ratio)
        return next(({"claim": f.claim, **(f.worst_case or {})} for f in cases), None)

    def summary(self) -> dict[str, Any]:
        """All but the counterexamples and the worst cases' large arrays, ready for JSON."""
        derived = ("lemma", "mdp", "verdict", "printed_verdict", "violations", "ratio", "searched")
        claims = [
            {key: value for key, value in vars(finding).items() if key != "counterexample"}
            | {"worst_case": _plain(finding.worst_case, SUMMARY_NUMBERS)}
            for finding in self.claims
        ]
        return {key: getattr(self, key) for key in derived} | vars(self) | {"claims": claims}

    def save_counterexamples(self, folder: str | Path) -> Path:
        """Write the summary and a counterexample to each violated claim, as one JSON file."""
        examples = {f.claim: f.counterexample for f in self.claims if f.counterexample}
        text = json.dumps(_plain(examples))
        digest = hashlib.sha256(f"{self.command}{text}".encode()).hexdigest()[:8]
        record = {"version": FORMAT_VERSION, **self.summary(), "counterexamples": json.loads(text)}
        path = Path(folder) / f"lemma-{self.lemma}-{digest}.json"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(record) + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"cannot write {path} ({error.strerror}): use another folder"
            ) from None
        return path

    def __repr__(self) -> str:
        lines = [f"Lemma {self.lemma} on {self.mdp}: {self.verdict} ({self.trials} trials)"]
        for finding in self.claims:
            ratio = "" if finding.ratio is None else f"ratio {finding.ratio:.3g}"
            facts = filter(None, [finding.verdict, ratio, *finding.remarks(), finding.erratum])
            lines.append(f"  {finding.claim}: {'; '.join(facts)}")
        return "\n".join(lines)


def _plain(value: Any, most: float = np.inf) -> Any:
    """Arrays as lists, at any depth."""
    if isinstance(value, dict):
        return {key: _plain(item, most) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, most) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    array = np.asarray(value)
    return array.tolist() if array.size <= most and array.dtype.kind in "biufU" else _named(array)


def _named(array: Any) -> Any:
    if array.dtype.kind == "c":
        return {"real": _plain(array.real), "imag": _plain(array.imag)}
    return f"an array of shape {array.shape}" if array.ndim else str(array)


def _overall(findings: Iterable[Finding]) -> Verdict:
    verdicts = {f.verdict for f in findings if not (f.auxiliary and f.verdict is Verdict.HOLDS)}
    return next((verdict for verdict in Verdict if verdict in verdicts), Verdict.VACUOUS)
