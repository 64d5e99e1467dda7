"""Policies made again from their arrays: those of a file, or of a run's last play.

The file is a NumPy archive, read without pickle. Beside `format` and `version` it holds either

    a rule:   `rule`, the fields of `Costs`, `accuracy`, any fields of its `FeatureMap`, and
              `padded`; or
    a table:  `table` (H, S, A), and the fields of the `Features` that it is for.

The map's matrices are named `map`. Version 2 added its `limits`, `centre` and `radius`.
Version 3 added the fields of a `Standardiser` in the map's place, those of a `Goal`, and `labels`:
the arguments of a `LabelledPolicy`, in JSON.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from optmdp.arrays import finite_array
from optmdp.errors import InputError
from optmdp.linalg.contexts import Standardiser
from optmdp.linalg.feature_map import FeatureMap
from optmdp.mdp import MDP, Features, Mixture, Policy, checks
from optmdp.mdp.costs import Costs
from optmdp.mdp.policies.goal import Goal, GoalCosts
from optmdp.mdp.policies.labelled import LabelledPolicy
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.mapped import MappedPolicy, PaddedPolicy
from optmdp.mdp.policies.policy import FORMAT, VERSION, Arrays, Greedy, PairFunction, Rule, no_costs
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies
from optmdp.mdp.policies.table import TablePolicy, held_to_table
from optmdp.mdp.sampled import Sampled
from optmdp.solvers import Solvers

MAX_BYTES = 2**32  # of a file's arrays, unpacked


def load_policy(path: str | Path) -> Policy:
    """The policy that `policy.save` wrote, in this release or an earlier one."""
    remedy = "give a file from policy.save"
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as members:
            assert members.zip is not None
            if sum(member.file_size for member in members.zip.infolist()) > MAX_BYTES:
                raise InputError(f"it unpacks to over {MAX_BYTES >> 30} GiB: {remedy}")
            if members["format"].item() != FORMAT:
                raise ValueError
            if members["version"] > VERSION:
                raise InputError("it is in a later release's format: upgrade optmdp")
            arrays: Arrays = {name: a if a.ndim else a.item() for name, a in members.items()}
            return _table_policy(arrays) if "table" in arrays else _rule_policy(_checked(arrays))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # a damaged archive can raise nearly anything
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
        raise InputError(f"{path} is not a whole saved policy: {remedy}") from None


def final_policy(policy: Policy | Mixture, mdp: MDP) -> Policy:
    """The policy of a run's last play, free of the run's solvers; of a mixture, the commonest."""
    if isinstance(policy, Mixture):
        policy = policy.members[int(np.bincount(policy.choices).argmax())]
    if arrays := policy.arrays():
        return _rule_policy(arrays)
    if isinstance(mdp, Sampled):  # its learner was given no table
        return Policy(policy.probabilities, mdp.finest.table)
    return Policy(policy.probabilities) if mdp.table is None else held_to_table(policy, mdp.table)


def _rule_policy(arrays: Arrays) -> Policy:
    solvers = Solvers(accuracy=arrays.get("accuracy"))
    rules: list[Rule] = [Greedy(), EntropyPolicies(), LogdetPolicies(solvers)]
    rule = {rule.name: rule for rule in [*rules, LogBarrierPolicies(solvers)]}[arrays["rule"]]
    terms = {field.name: arrays[field.name] for field in fields(Costs) if field.name in arrays}
    costs: PairFunction = Costs(**terms) if terms else no_costs
    if "covers" in arrays:
        costs = GoalCosts(Goal(*(arrays[field.name] for field in fields(Goal))), Costs(**terms))
    policy: Policy = rule(costs)
    if "map" in arrays:
        parts = arrays.get("limits"), arrays.get("centre"), float(arrays.get("radius", np.inf))
        policy = MappedPolicy(policy, FeatureMap(arrays["map"], float(arrays["constant"]), *parts))
    if "scale" in arrays:
        parts = arrays["centre"], arrays["scale"], int(arrays["dimension"])
        policy = MappedPolicy(policy, Standardiser(*parts))
    if "padded" in arrays:
        policy = PaddedPolicy(policy, int(arrays["padded"]))
    return LabelledPolicy(policy, *json.loads(arrays["labels"])) if "labels" in arrays else policy


def _checked(arrays: Arrays) -> Arrays:
    """The kernels do not check bounds, so a file's arrays must be shown to fit each other."""
    if "vector" in arrays:
        horizon, dimension = arrays["vector"].shape
        shapes: dict[str, Any] = {"vector": (horizon, dimension)}
        for name in {"matrix", "bonus", "inverse"} & set(arrays):
            shapes[name] = horizon, dimension, arrays[name].shape[2]
            if dimension % arrays[name].shape[2]:
                raise ValueError
        arrays |= {name: checks.shaped(name, arrays[name], shape) for name, shape in shapes.items()}
        if "covers" in arrays:
            arrays["covers"] = arrays["covers"].astype(float).reshape(-1, *shapes["inverse"])
        if "ceiling" in arrays:
            arrays["ceiling"] = arrays["ceiling"].astype(float).reshape(horizon)
    if "map" in arrays:
        layers, dimension, width = arrays["map"].shape
        shape = layers, dimension, 1 if width == 1 else dimension
        arrays["map"] = checks.shaped("map", arrays["map"], shape)
        if "centre" in arrays:
            arrays["centre"] = checks.shaped("centre", arrays["centre"], (dimension,))
    if "scale" in arrays:
        arrays["centre"] = finite_array("centre", arrays["centre"], "(p,)")
        arrays["scale"] = arrays["scale"].astype(float).reshape(arrays["centre"].shape)
    return arrays


def _table_policy(arrays: Arrays) -> Policy:
    (horizon, size, actions, width), dimension = arrays["values"].shape, int(arrays["dimension"])
    values = checks.shaped("values", arrays["values"], (horizon, size, actions, width))
    offsets = checks.shaped("offsets", arrays["offsets"], values.shape[:3]).astype(np.int64)
    if not 0 <= offsets.min() <= offsets.max() <= dimension - width:
        raise ValueError
    states = Features(
        values, offsets, checks.as_flags(arrays["available"], offsets.shape), dimension
    )
    return TablePolicy(states, checks.as_policy_table(arrays["table"], states))
