"""Environments with a transition table `P`, as Gymnasium's toy-text ones have."""

import ast
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.registration import load_env_creator
from pydantic import TypeAdapter, ValidationError

from optmdp.errors import InputError, unknown
from optmdp.mdp.importers.outcomes import as_table, entries, read_outcomes, table_reader
from optmdp.mdp.importers.tables import TableOptions
from optmdp.mdp.importers.trial_play import TrialPlay, past_time_limit
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.names import find_start, positions
from optmdp.specs import whole_number, write_spec

_HARMLESS_WRAPPERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)
_START_NAMES = ["initial_state_distrib", "isd", "initial_state_distribution", "p_0"]


class ToyText(TableOptions):
    """FrozenLake-v1, CliffWalking-v1, Taxi-v4 and the like, with their own options too."""

    name: ClassVar[str] = "a Gymnasium table"

    start: str | int | None = None  # by default the environment's own
    check: bool = True  # play it briefly, to see that its table is true


def from_gymnasium(
    environment: gymnasium.Env[Any, Any], horizon: int | None = None, **options: Any
) -> LinearMDP:
    """The first `horizon` steps of an environment, by default all that its time limit allows.

    After termination the reward is 0.
    """
    core: Any = environment.unwrapped
    name = core.spec.id if getattr(core, "spec", None) else type(core).__name__
    owner = _owner_of_table(environment, name)
    limits = [
        w._max_episode_steps for w in _layers(environment) if hasattr(w, "_max_episode_steps")
    ]
    limit = min(filter(None, limits), default=None)
    if horizon is None and limit is None:
        raise InputError(f"{name} has no time limit: use from_gymnasium(env, horizon=20)")
    settings = ToyText(horizon=limit if horizon is None else horizon, **options)
    if limit and settings.horizon > limit:
        raise past_time_limit(name, settings.horizon, limit)

    outcomes = read_outcomes(owner, name)
    trial = TrialPlay(owner, outcomes, name)
    start, notes = _own_start(owner), []
    seen = trial.starts() if settings.check or not start else None
    if settings.start is not None:
        start = {list(outcomes)[find_start(settings.start, list(outcomes), name)]: 1.0}
    elif not start and seen and len(seen) == 1 and seen.keys() <= outcomes.keys():
        start = dict.fromkeys(seen, 1.0)
        notes.append(f"{name} lists no start; every reset that was tried gave {next(iter(seen))}")
    elif not start:
        remedy = "give it an initial_state_distrib, or choose a state with start="
        raise InputError(f"{name} does not say how its first state is drawn: {remedy}")

    table = as_table(outcomes, start, merge=settings.features == "low-rank")
    indices = positions(list(start), table.state_names).tolist()
    if min(indices) < 0:
        raise InputError(f"{name} starts in a state that its table lacks: choose one with start=")
    first = dict(zip(indices, start.values(), strict=True))
    label = write_spec(name, settings.model_dump(exclude_defaults=True, exclude={"check"}))
    mdp = settings.layered(replace(table, notes=notes), first, label)
    if seen and settings.check:
        if settings.start is None:
            trial.check_start(start, seen)
        trial.check_steps(settings.horizon)
    return mdp


def _layers(environment: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the environment."""
    while environment is not environment.unwrapped:
        yield environment
        environment = environment.env
    yield environment


def _owner_of_table(environment: Any, name: str) -> Any:
    """The environment, or a wrapper that brings a table of its own."""
    layers = list(_layers(environment))
    owner = next((layer for layer in layers if table_reader(layer)), None)
    if owner is None:
        raise _no_table(name)
    for layer in layers[: layers.index(owner)]:
        if type(layer) not in _HARMLESS_WRAPPERS:
            does = f"{type(layer).__name__} does"
            raise InputError(f"{name}'s table does not show what {does}: pass env.unwrapped")
    if getattr(owner, "fickle_passenger", False):
        raise InputError(f"{name}'s table does not show the fickle passenger: turn it off")
    return owner


def _own_start(owner: Any) -> dict[Any, float]:
    for attribute in _START_NAMES:
        if (listed := getattr(owner, attribute, None)) is not None:
            return {state: float(p) for state, p in entries(listed) if p > 0}
    return {}


def from_id(identifier: str, options: dict[str, str]) -> LinearMDP:
    """A registered environment, from a spec's options."""
    entry = gymnasium.spec(identifier).entry_point
    try:
        create: Any = load_env_creator(entry) if isinstance(entry, str) else entry
    except (ImportError, gymnasium.error.Error):  # the toy-text ones need no extra
        raise _no_table(identifier) from None
    if identifier in known_ids():  # Gymnasium's own, and nobody has changed it
        options = {"check": "false"} | options
    return from_creator(create, identifier, options, partial(gymnasium.make, identifier))


def from_creator(
    create: Callable[..., Any],
    name: str,
    options: dict[str, str],
    make: Callable[..., Any] | None = None,
) -> LinearMDP:
    """An environment's class, from a spec's options. Those that are not the table's go to it."""
    own: dict[str, Any] = {key: options[key] for key in options.keys() & ToyText.model_fields}
    parameters = inspect.signature(create).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    arguments: dict[str, Any] = {}
    for key in sorted(options.keys() - own.keys()):
        if key == "max_episode_steps" and make:
            arguments[key] = whole_number(key, options[key], 1, 10**9)
        elif key in parameters or takes_any:
            default = parameters[key].default if key in parameters else None
            arguments[key] = _argument(f"{name}: {key}={options[key]}", options[key], default)
        else:
            raise unknown(f"{name} option", key, [*ToyText.model_fields, *parameters])
    try:
        with warnings.catch_warnings(action="ignore"):
            environment = (make or create)(**arguments)
    except (LookupError, TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
        raise InputError(f"{name} refuses {arguments} ({error!r}): see its docs") from None
    _owner_of_table(environment, name)
    if "horizon" not in own:
        raise InputError(f"{name} needs a horizon: write {name}:horizon=20")
    return from_gymnasium(environment, **own)


def _argument(place: str, text: str, default: Any) -> Any:
    """An option's value, of the kind that its default shows. Words in a list need no quotes."""
    if type(default) is bool:  # as text, "false" would be true
        try:
            return TypeAdapter(bool).validate_python(text)
        except ValidationError:
            raise InputError(f"{place}: give bool") from None
    constants = {"true": "True", "false": "False", "none": "None"}
    quoted = re.sub(
        r"""('[^']*'|"[^"]*")|(?<![\w.])[A-Za-z_][\w.-]*""",
        lambda word: word[1] or constants.get(word[0].lower(), repr(word[0])),
        text,
    )
    try:
        value = text if isinstance(default, str) else ast.literal_eval(quoted)
    except (SyntaxError, ValueError):
        if text[0] in "([":
            raise InputError(f"{place}: write a list as [a,b,c] or (1,2,3)") from None
        value = text
    if isinstance(default, int | float) and not isinstance(value, int | float):
        raise InputError(f"{place}: give a number")
    return value


def known_ids() -> list[str]:
    own = "gymnasium.envs.toy_text"
    return [
        key for key, spec in gymnasium.registry.items() if str(spec.entry_point).startswith(own)
    ]


def resolve_id(name: str) -> str | None:
    """`name` with its version, or None if Gymnasium has no such environment."""
    family = re.sub(r"-v\d+$", "", name)
    versions = [key for key in gymnasium.registry if re.sub(r"-v\d+$", "", key) == family]
    if not versions or name in versions:
        return name if versions else None
    if name != family:
        raise InputError(f"Gymnasium does not have {name}: use {versions[-1]}")
    return versions[-1]


def _no_table(name: str) -> InputError:
    remedy = "use a toy-text one, such as FrozenLake-v1, or play it with optmdp.run_live"
    return InputError(f"{name} has no transition table: {remedy}")
