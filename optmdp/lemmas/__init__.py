"""Numerical tests of the paper's lemmas, and of a user's own.

`base` says what a lemma is, and `instance` and `data` what it is tested on. `check` runs its
trials, which `sides`, `tally` and `verdicts` judge and `report` presents. `search/` hunts for its
worst case. The paper's own statements are in `paper/`, and `catalogue` has their numbers.
"""

from optmdp.lemmas.base import Bound, Lemma, LinearLemma, Trial
from optmdp.lemmas.catalogue import LEMMAS, make_lemma
from optmdp.lemmas.check import assert_holds, verify
from optmdp.lemmas.instance import Instance
from optmdp.lemmas.report import Report
from optmdp.lemmas.verdicts import Finding, Verdict

__all__ = [
    "LEMMAS",
    "Bound",
    "Finding",
    "Instance",
    "Lemma",
    "LinearLemma",
    "Report",
    "Trial",
    "Verdict",
    "assert_holds",
    "make_lemma",
    "verify",
]
