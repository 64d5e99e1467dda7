"""An environment's table P, in which P[state][action] lists what a step can bring."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from optmdp.errors import InputError
from optmdp.mdp.importers.tables import Table
from optmdp.mdp.names import Name


class Branch(NamedTuple):
    probability: float
    successor: Any
    reward: float
    terminated: bool = False


Outcomes: TypeAlias = dict[Any, dict[Any, list[Branch]]]


def _from_model(environment: Any) -> Any:
    """gym-classics: model(state, action) gives next states, rewards, ends and probabilities."""

    def listed(state: int, action: int) -> Any:
        *rest, probabilities = environment.model(state, action)
        return zip(probabilities, *rest, strict=True)

    return {s: {a: listed(s, a) for a in environment.actions()} for s in environment.states()}


def _from_matrices(environment: Any) -> Any:
    """matrix-mdp-gym: p and r are indexed by next state, state and action."""
    p, r = environment.p, environment.r
    return [
        [[(p[n, s, a], n, r[n, s, a]) for n in p[:, s, a].nonzero()[0]] for a in range(p.shape[2])]
        for s in range(p.shape[1])
    ]


# The attributes by which each way of keeping a table is known, and how it gives a P.
_FORMS: dict[tuple[str, ...], Callable[[Any], Any]] = {
    ("P",): attrgetter("P"),
    ("model", "states", "actions"): _from_model,
    ("p", "r", "p_0"): _from_matrices,
}


def table_reader(environment: Any) -> Callable[[Any], Any] | None:
    forms = (read for keys, read in _FORMS.items() if all(hasattr(environment, k) for k in keys))
    return next(forms, None)


def read_outcomes(environment: Any, name: str) -> Outcomes:
    """P may be nested dicts, lists or arrays. Outcomes that cannot happen are left out."""
    read = table_reader(environment)
    assert read is not None
    try:
        outcomes = {
            state: {action: _possible(listed) for action, listed in entries(actions)}
            for state, actions in entries(read(environment))
        }
    except (TypeError, ValueError):
        raise InputError(
            f"{name}'s P[state][action] is not a list of (probability, next state, reward, "
            "terminated): give matrices to optmdp.mdp.from_table"
        ) from None
    if not any(listed for actions in outcomes.values() for listed in actions.values()):
        raise InputError(f"{name}'s table is empty: fill it before the environment is read")
    # An action with no outcome is one that the state lacks.
    return {s: {a: o for a, o in actions.items() if o} for s, actions in outcomes.items()}


def entries(container: Any) -> Iterable[tuple[Any, Any]]:
    """The keys and values of a dict, or the indices and items of a list."""
    if isinstance(container, Mapping):
        return [(as_key(key), value) for key, value in container.items()]
    return enumerate(container)


def as_key(state: Any) -> Any:
    """A state as a plain number, text or tuple, however NumPy wrapped it."""
    if type(state) is int:
        return state
    if isinstance(state, np.ndarray | np.generic):
        state = state.item() if state.size == 1 else state.tolist()
    return tuple(map(as_key, state)) if isinstance(state, list | tuple) else state


def _possible(listed: Any) -> list[Branch]:
    return [
        Branch(float(probability), as_key(successor), float(reward), any(flags[:1]))
        for probability, successor, reward, *flags in listed
        if probability != 0
    ]


def as_table(outcomes: Outcomes, first: Iterable[Any], merge: bool) -> Table:
    """Termination is a flag on an outcome; in a `Table` it must lead to a state that absorbs.

    With `merge` it is always the same state, since telling them apart would only add to the rank.
    """
    live, ended, frontier = set(first), set(), list(first)
    while frontier:
        for listed in outcomes.get(frontier.pop(), {}).values():
            for _, successor, _, terminated in listed:
                if terminated:
                    ended.add(successor)
                elif successor not in live:
                    live.add(successor)
                    frontier.append(successor)
    reached = (o.successor for s in outcomes.values() for listed in s.values() for o in listed)
    states = _numbered([*outcomes, *reached])
    actions = _numbered(action for listed in outcomes.values() for action in listed)
    final = ended - live
    # A new state is needed only where play sometimes ends in a state and sometimes goes on.
    sink = min(states[state] for state in final) if final else len(states)
    rows = [(sink, 0, sink, 1.0, 0.0)] if ended and not final else []
    names = list(map(_name, states))
    names += ["(end)"] * len(rows)
    for state, choices in outcomes.items():
        s = states[state]
        for action, listed in choices.items():
            if state in final:
                rows.append((s, actions[action], sink if merge else s, 1.0, 0.0))
                continue
            for probability, successor, reward, terminated in listed:
                to_sink = terminated and successor in ended and (merge or successor in live)
                following = sink if to_sink else states[successor]
                rows.append((s, actions[action], following, probability, reward))
    state_of, action_of, successor_of, probabilities, rewards = map(
        np.array, zip(*rows, strict=True)
    )
    moves = state_of, action_of, successor_of, probabilities
    return Table(*moves, names, list(map(_name, actions)), rewards)


def _name(key: Any) -> Name:
    return key if isinstance(key, int) else str(key)


def _numbered(keys: Iterable[Any]) -> dict[Any, int]:
    """Numbers ascend, and other keys keep their order."""
    distinct = list(dict.fromkeys(keys))
    if all(isinstance(key, int | float) for key in distinct):
        distinct.sort()
    return {key: index for index, key in enumerate(distinct)}
