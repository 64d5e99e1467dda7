"""Play an environment briefly, to see whether `reset` and `step` do what its table says."""

import copy
import inspect
import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from optmdp.errors import InputError
from optmdp.mdp.importers.outcomes import Branch, Outcomes, as_key

RESETS = 400
STEPS_A_PAIR, MAX_STEPS = 150, 20_000
FALSE_ALARM = 1e-9  # bounds the chance that a test of frequencies refuses a true table
FORESIGHT = 0.95  # how much a little-tried pair attracts play from one step further away


class TrialPlay:
    """A copy of an environment, seen through the states of its table."""

    def __init__(self, environment: Any, outcomes: Outcomes, name: str) -> None:
        self._outcomes, self._name = outcomes, name
        table = getattr(environment, "P", None)  # may be large, so the copy shares it
        try:
            self._environment = copy.deepcopy(environment, {id(table): table})
            self._environment.unwrapped.render_mode = None
        except (TypeError, AttributeError):  # it holds a window or an open file
            self._environment = environment
        self._resting = {
            state
            for state, actions in outcomes.items()
            if all(o.successor == state and not o.reward for a in actions.values() for o in a)
        }

    def starts(self) -> Counter[Any]:
        """How often `reset` gave each state; nothing, if the environment has no `reset`."""
        parameters = inspect.signature(self._environment.reset).parameters.values()
        seeded = any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
        try:
            if self._environment.reset(**({"seed": 0} if seeded else {})) is None:
                return Counter()
        except NotImplementedError:
            return Counter()
        return Counter(self._reset() for _ in range(RESETS))

    def check_start(self, start: dict[Any, float], seen: Counter[Any]) -> None:
        if strange := [state for state in seen if state not in start]:
            raise self._stale(f"reset gave state {strange[0]}, where the table never starts")
        if _evidence([seen[state] for state in start], [*start.values()]) > -math.log(FALSE_ALARM):
            raise self._stale("reset draws its states with other probabilities")

    def check_steps(self, horizon: int) -> None:
        """Steer towards the pairs tried least, so that a distant goal is reached too."""
        pairs = sum(map(len, self._outcomes.values()))
        counts: dict[tuple[Any, Any], Counter[int]] = defaultdict(Counter)
        tried: Counter[tuple[Any, Any]] = Counter()
        ahead: dict[Any, float] = defaultdict(float)  # the least discounted count from a state on
        rng, layer, state, first = random.Random(0), horizon, None, None
        for _ in range(min(STEPS_A_PAIR * pairs, MAX_STEPS)):
            if layer == horizon:
                layer, state = 0, (first := self._reset())
            scores = {
                action: tried[state, action]
                + rng.random()
                + FORESIGHT * sum(p * ahead[first if end else to] for p, to, _, end in listed)
                for action, listed in self._outcomes.get(state, {}).items()
            }
            if not scores:
                ahead[state], layer = ahead[first], horizon
                continue
            action = min(scores, key=scores.__getitem__)
            ahead[state] = scores[action]
            try:
                observation, reward, *flags, _ = self._environment.step(action)
            except NotImplementedError:
                return
            seen = Branch(1, self._state(observation), np.asarray(reward, float).item(), flags[0])
            layer += 1
            if any(flags[1:]) and not seen.terminated and layer < horizon:
                raise past_time_limit(self._name, horizon, layer)
            counts[state, action][self._match(state, action, seen)] += 1
            tried[state, action] += 1
            state, layer = seen.successor, horizon if seen.terminated else layer
        self._check_frequencies(counts)

    def _match(self, state: Any, action: Any, seen: Branch) -> int:
        """The first of a pair's outcomes that comes to the same as `seen`."""
        over = seen.terminated or seen.successor in self._resting
        for index, listed in enumerate(self._outcomes[state][action]):
            ends = listed.terminated or listed.successor in self._resting
            same_state = over == ends and (over or listed.successor == seen.successor)
            if same_state and math.isclose(listed.reward, seen.reward, rel_tol=1e-6, abs_tol=1e-12):
                return index
        raise self._stale(
            f"in state {state}, step({action}) gave state {seen.successor}, reward "
            f"{seen.reward:g} and terminated={bool(seen.terminated)}, which the table does not list"
        )

    def _check_frequencies(self, counts: dict[tuple[Any, Any], Counter[int]]) -> None:
        evidence = {}
        for (state, action), seen in counts.items():
            chances: dict[int, float] = defaultdict(float)
            for outcome in self._outcomes[state][action]:
                chances[self._match(state, action, outcome)] += outcome.probability
            evidence[state, action] = _evidence([seen[i] for i in chances], [*chances.values()])
        if evidence:
            state, action = worst = max(evidence, key=evidence.__getitem__)
            one_pair, all_pairs = evidence[worst] - math.log(len(evidence)), sum(evidence.values())
            if max(one_pair, all_pairs) > -math.log(FALSE_ALARM / 2):
                raise self._stale(f"in state {state}, step({action}) has other probabilities")

    def _reset(self) -> Any:
        answer = self._environment.reset()
        has_info = isinstance(answer, tuple) and isinstance(answer[-1], dict)
        return self._state(answer[0] if has_info else answer)

    def _state(self, observation: Any) -> Any:
        """Where an observation is not a state of the table, toy-text's `s` usually is."""
        state = as_key(observation)
        if isinstance(state, dict) or state not in self._outcomes:
            own = self._environment.unwrapped
            state = as_key(getattr(own, "s", getattr(own, "state", state)))
        return str(state) if isinstance(state, dict) else state

    def _stale(self, found: str) -> InputError:
        remedy = "mend the table, or play it with optmdp.run_live; check=false trusts the table"
        return InputError(f"{self._name} disagrees with its table: {found}: {remedy}")


def past_time_limit(name: str, horizon: int, limit: int) -> InputError:
    remedy = f"use horizon={limit} or less, or raise the limit, as with max_episode_steps={horizon}"
    return InputError(f"horizon {horizon} is past the limit of {limit} steps in {name}: {remedy}")


def _evidence(counts: Sequence[int], probabilities: Sequence[float]) -> float:
    """log(the counts' likelihood under Jeffreys' prior / that under these probabilities).

    If the probabilities are true the ratio is a martingale of mean 1, as is a product of such
    ratios, so it passes 1 / delta with a chance of at most delta (Ville's inequality).
    """
    half, total = len(counts) / 2, sum(probabilities)
    return (
        math.lgamma(half)
        - math.lgamma(half + sum(counts))
        + sum(
            math.lgamma(n + 0.5) - math.lgamma(0.5) - n * math.log(p / total)
            for n, p in zip(counts, probabilities, strict=True)
        )
    )
