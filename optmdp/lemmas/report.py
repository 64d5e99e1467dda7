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

FORMAT_VERSION = 1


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
        return max((f.ratio for f in self._biting if f.ratio is not None), default=None)

    @property
    def _biting(self) -> list[Finding]:
        return [finding for finding in self.deciding if finding.verdict is not Verdict.VACUOUS]

    def summary(self) -> dict[str, Any]:
        """All but the counterexamples, ready for JSON."""
        derived = ("lemma", "mdp", "verdict", "printed_verdict", "violations", "ratio")
        claims = [
            {key: value for key, value in vars(finding).items() if key != "counterexample"}
            for finding in self.claims
        ]
        return {key: getattr(self, key) for key in derived} | vars(self) | {"claims": claims}

    def save_counterexamples(self, folder: str | Path) -> Path:
        """Write the summary and a counterexample to each violated claim, as one JSON file."""
        examples = {f.claim: f.counterexample for f in self.claims if f.counterexample}
        text = json.dumps(examples, default=lambda array: np.asarray(array).tolist())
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
            facts = filter(None, [finding.verdict, ratio, finding.reason, finding.erratum])
            lines.append(f"  {finding.claim}: {'; '.join(facts)}")
        return "\n".join(lines)


def _overall(findings: Iterable[Finding]) -> Verdict:
    verdicts = {finding.verdict for finding in findings}
    return next((verdict for verdict in Verdict if verdict in verdicts), Verdict.VACUOUS)
