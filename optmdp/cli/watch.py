"""How commands show progress: a bar on a terminal, and plain lines in a log."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from time import monotonic

from optmdp.cli.output import progress_bar
from optmdp.experiments import Record, Watcher

QUIET_SECONDS = 10  # the longest that a log goes without a line while episodes are played


def _say(text: object) -> None:
    print(text, file=sys.stderr, flush=True)


class _Display(Watcher):
    """Says nothing until episodes are played, so that bad input gets its one line alone."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._bar: Callable[[int], None] | None = None
        self._runs = self._episodes = 0
        self._spoke = monotonic()

    def started(self, missing: Sequence[Record], saved: int) -> None:
        self._missing, self._total = missing, sum(record.episodes for record in missing)
        if saved:
            _say(f"{saved:,} of {saved + len(missing):,} runs are saved already")
        if len(missing) > 1:
            self._show(0)

    def advanced(self, episodes: int) -> None:
        self._show(episodes)
        if monotonic() - self._spoke > QUIET_SECONDS and not sys.stderr.isatty():
            self._spoke = monotonic()
            _say(f"  {episodes:,} of {self._missing[self._runs].episodes:,} episodes")

    def finished(self, record: Record) -> None:
        self._runs, self._episodes = self._runs + 1, self._episodes + record.episodes
        if len(self._missing) > 1 and (record.error or not sys.stderr.isatty()):
            self._spoke, result = monotonic(), record.result
            outcome = f"regret {result.regret:,.1f}" if result else f"failed: {record.error}"
            _say(f"[{self._runs}/{len(self._missing)}] {record}: {outcome}")
        if self._runs < len(self._missing):
            self._show(0)
        else:
            self._stack.close()

    def _show(self, episodes: int) -> None:
        if self._bar is None:
            label = f"{len(self._missing):,} runs"
            if len(self._missing) == 1:
                first = self._missing[0]
                label = first.names["learner"] if sys.stderr.isatty() else str(first)
            self._bar = self._stack.enter_context(progress_bar(f"Running {label}", self._total))
        self._bar(self._episodes + episodes)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning as one line, without its place in the source."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say(f"optmdp: {message}")
        yield


@contextmanager
def percentage(label: str) -> Iterator[Callable[[float], None]]:
    """A bar for the share done. It appears with the first, so bad input gets its one line alone."""
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar(label, 100)))
        spoke = monotonic()

        def show(share: float) -> None:
            nonlocal spoke
            bar()(round(100 * share))
            if monotonic() - spoke > QUIET_SECONDS and not sys.stderr.isatty():
                spoke = monotonic()
                _say(f"  {share:.0%}")
            if share == 1:
                stack.close()

        yield show


@contextmanager
def watching() -> Iterator[Watcher]:
    with plain_warnings(), ExitStack() as stack:
        yield _Display(stack)
