"""Gymnasium's toy-text environments, read from their transition table `P`."""

import inspect
import warnings
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.registration import load_env_creator
from pydantic import TypeAdapter, ValidationError

from optmdp.errors import InputError, unknown
from optmdp.mdp.importers.tables import Table, TableOptions
from optmdp.mdp.linear import LinearMDP

_HARMLESS_WRAPPERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


class ToyText(TableOptions):
    """FrozenLake-v1, CliffWalking-v1, Taxi-v4 and the like, with their own options too."""

    name: ClassVar[str] = "a Gymnasium table"


def from_gymnasium(
    environment: gymnasium.Env[Any, Any], horizon: int | None = None, **options: Any
) -> LinearMDP:
    """The first `horizon` steps of an environment, by default all that its time limit allows.

    After termination the reward is 0.
    """
    inner: Any = environment
    while isinstance(inner, _HARMLESS_WRAPPERS):
        inner = inner.env
    core: Any = environment.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    if not (hasattr(core, "P") and hasattr(core, "initial_state_distrib")):
        raise _no_table(name)
    if inner is not core:
        wrapper = type(inner).__name__
        raise InputError(f"{name}'s table does not show what {wrapper} does: pass env.unwrapped")
    if getattr(core, "fickle_passenger", False):
        raise InputError(f"{name}'s table does not show the fickle passenger: turn it off")
    if horizon is None:
        horizon = environment.spec.max_episode_steps if environment.spec else None
        if horizon is None:
            raise InputError(f"{name} has no time limit: use from_gymnasium(env, horizon=20)")
    first = np.flatnonzero(core.initial_state_distrib).tolist()
    start = {state: float(core.initial_state_distrib[state]) for state in first}
    layers = ToyText(horizon=horizon, **options)
    table = _absorbing_table(core.P, first, merge=layers.features == "low-rank")
    return layers.layered(table, start, name + str(layers).removeprefix(layers.name))


def from_id(identifier: str, options: dict[str, str]) -> LinearMDP:
    """From a spec's options. Those that are not the table's go to the environment."""
    spec = gymnasium.spec(identifier)
    own = {key: value for key, value in options.items() if key in ToyText.model_fields}
    try:
        create = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else None
    except (ImportError, gymnasium.error.Error):  # the toy-text ones need no extra
        raise _no_table(identifier) from None
    parameters = inspect.signature(create or gymnasium.Env).parameters
    arguments: dict[str, Any] = {}
    for key in options.keys() - own.keys():
        if key not in parameters:
            raise unknown(f"{identifier} option", key, [*ToyText.model_fields, *parameters])
        # As text, "false" would be true.
        kind = str if parameters[key].default is None else type(parameters[key].default)
        try:
            arguments[key] = TypeAdapter(kind).validate_python(options[key])
        except ValidationError:
            raise InputError(f"{identifier}: {key}={options[key]}: give {kind.__name__}") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            environment = gymnasium.make(identifier, **arguments)
    except (KeyError, TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
        raise InputError(f"{identifier} refuses {arguments} ({error!r}): see its docs") from None
    if not hasattr(environment.unwrapped, "P"):
        raise _no_table(identifier)
    if "horizon" not in own:
        raise InputError(f"{identifier} needs a horizon: write {identifier}:horizon=20")
    return from_gymnasium(environment, **own)  # type: ignore[arg-type]


def known_ids() -> list[str]:
    return [key for key, spec in gymnasium.registry.items() if "toy_text" in str(spec.entry_point)]


def resolve_id(name: str) -> str | None:
    """`name` with its version, or None if Gymnasium has no such environment."""
    family = name.partition("-v")[0]
    versions = [key for key in gymnasium.registry if key.partition("-v")[0] == family]
    if not versions or name in versions:
        return name if versions else None
    if name != family:
        raise InputError(f"Gymnasium does not have {name}: use {versions[-1]}")
    return versions[-1]


def _no_table(name: str) -> InputError:
    remedy = "use a toy-text one, such as FrozenLake-v1, or play it with optmdp.run_live"
    return InputError(f"{name} has no transition table: {remedy}")


def _absorbing_table(outcomes: Any, first: list[int], merge: bool) -> Table:
    """Termination is a flag on a transition; here it must lead to a state that absorbs.

    With `merge` it is always the same state, since telling them apart would only add to the rank.
    """
    live, ended, frontier = set(first), set(), list(first)
    while frontier:
        for listed in outcomes[frontier.pop()].values():
            for probability, successor, _, terminated in listed:
                if probability > 0 and terminated:
                    ended.add(successor)
                elif probability > 0 and successor not in live:
                    live.add(successor)
                    frontier.append(successor)
    final = ended - live
    # A new state is needed only where play sometimes ends in a state and sometimes goes on.
    sink = min(final) if final else max(outcomes) + 1
    rows = [(sink, 0, sink, 1.0, 0.0)] if ended and not final else []
    for state, actions in outcomes.items():
        for action, listed in actions.items():
            if state in final:
                rows.append((state, action, sink if merge else state, 1.0, 0.0))
                continue
            for probability, successor, reward, terminated in listed:
                to_sink = terminated and successor in ended and (merge or successor in live)
                rows.append((state, action, sink if to_sink else successor, probability, reward))
    return Table.of_rows(rows)
