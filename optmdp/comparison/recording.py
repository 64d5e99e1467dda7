"""The problems of a run, kept for replay.

The file is a NumPy `.npz` without pickles. Its member `index` is JSON: the format's version, the
sources, and for each problem its model's name and the members that hold its arrays. Since version
2, a model that is not built in also has its `class`. Reading never imports that class.
"""

import hashlib
import io
import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from optmdp import defaults
from optmdp.adversaries import Adversary
from optmdp.episodes import run
from optmdp.episodes.feedback import Feedback
from optmdp.episodes.loop import PLAYED
from optmdp.errors import InputError, unknown
from optmdp.files import write_whole
from optmdp.learners import Learner
from optmdp.mdp import MDP
from optmdp.models import MODELS, Model, is_built_in, model_class
from optmdp.models.contract import DEFINED
from optmdp.solvers import Backend, Request, Solution
from optmdp.solvers.pool import LISTENERS
from optmdp.specs import whole_number

FORMAT, VERSION = "optmdp-recording", 2
MAX_BYTES = 2**32  # once unpacked
KEEP = 100  # solves of each model


class Recorded(NamedTuple):
    """One solve: a model, and the earlier one whose answer was its warm start."""

    model: Model[Any]
    before: Model[Any] | None = None


@dataclass(frozen=True, eq=False)
class Recording:
    """Solves in the order in which they came, and a line on each run that they came from."""

    solves: list[Recorded]
    sources: list[str]

    @classmethod
    def of(cls, models: Iterable[Model[Any]]) -> "Recording":
        """Some problems of your own."""
        return cls([Recorded(model) for model in models], ["given problems"])

    def __add__(self, other: "Recording") -> "Recording":
        return Recording(self.solves + other.solves, self.sources + other.sources)

    def __repr__(self) -> str:
        counts = Counter(solve.model.name for solve in self.solves)
        return (
            f"<Recording: {', '.join(f'{n} of {name}' for name, n in counts.items()) or 'empty'}>"
        )

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        """The file's content. An array that many solves share is stored once."""
        members: dict[str, Any] = {}

        def store(model: Model[Any] | None) -> dict[str, Any] | None:
            if model is None:
                return None
            arrays = {name: np.asarray(array) for name, array in model.arrays().items()}
            keys = {name: _digest(array) for name, array in arrays.items()}
            members.update((keys[name], array) for name, array in arrays.items())
            outside = {} if is_built_in(type(model)) else {"class": model.path}
            return {"name": model.name, "arrays": keys, **outside}

        solves = [{"model": store(one.model), "before": store(one.before)} for one in self.solves]
        index = {"format": FORMAT, "version": VERSION, "sources": self.sources, "solves": solves}
        content = io.BytesIO()
        members["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
        np.savez_compressed(content, allow_pickle=False, **members)
        return content.getvalue()

    @classmethod
    def load(cls, path: str | Path) -> "Recording":
        """Read a file that `save` wrote, in this release or an earlier one."""
        remedy = "give a file from `optmdp run --record` or `optmdp compare --out`"
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as members:
                return cls._read(members)
        except OSError as error:
            raise InputError(f"cannot read {path} ({error.strerror}): {remedy}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except Exception as error:  # a damaged archive or index can raise nearly anything
            reason = f"{type(error).__name__}: {error}"
            raise InputError(f"{path} is not a whole recording ({reason}): {remedy}") from None

    @classmethod
    def _read(cls, members: Any) -> "Recording":
        if sum(member.file_size for member in members.zip.infolist()) > MAX_BYTES:
            raise InputError(f"it unpacks to over {MAX_BYTES >> 30} GiB: record fewer solves")
        index = json.loads(members["index"].tobytes())
        if index["format"] != FORMAT:
            raise ValueError(f"its format is {index['format']!r}")
        if index["version"] > VERSION:
            raise InputError(f"its version, {index['version']}, is a later one: upgrade optmdp")

        def build(entry: dict[str, Any]) -> Model[Any]:
            arrays = {name: members[key] for name, key in entry["arrays"].items()}
            return _class_of(entry).from_arrays(arrays)

        solves = [
            Recorded(build(solve["model"]), solve["before"] and build(solve["before"]))
            for solve in index["solves"]
        ]
        return cls(solves, [str(source) for source in index["sources"]])


class Recorder:
    """Keeps at most `keep` solves of each model, evenly spread, of those in its `with` block."""

    def __init__(self, keep: int = KEEP) -> None:
        self._keep = whole_number("keep", keep, 1, 10**9)
        self._kept: dict[str, list[Recorded]] = defaultdict(list)
        self._seen: Counter[str] = Counter()
        self._strides: dict[str, int] = defaultdict(lambda: 1)
        self._answers: deque[tuple[Any, Model[Any]]] = deque(maxlen=8)

    def __enter__(self) -> Self:
        self._token = LISTENERS.set((*LISTENERS.get(), self._hear))
        return self

    def __exit__(self, *_: object) -> None:
        LISTENERS.reset(self._token)

    def _hear(self, model: Model[Any], request: Request[Any], solution: Solution[Any]) -> None:
        name, kept = model.name, self._kept[model.name]
        if self._seen[name] % self._strides[name] == 0:
            started = (one for x, one in self._answers if x is request.warm_start is not None)
            mdp = PLAYED.get()
            told = model if mdp is None or mdp.table is None else model.knowing(mdp.finest)
            kept.append(Recorded(told, next(started, None)))
            if len(kept) > 2 * self._keep:  # so that memory does not grow with the run
                del kept[1::2]
                self._strides[name] *= 2
        self._seen[name] += 1
        self._answers.append((solution.x, model))

    def recording(self, source: str = "a run") -> Recording:
        solves = [kept[i] for kept in self._kept.values() for i in spread(len(kept), self._keep)]
        return Recording(solves, [source])


def record(
    mdp: str | Path | MDP = defaults.MDP,
    adversary: str | Adversary = defaults.ADVERSARY,
    learner: str | Learner = defaults.LEARNER,
    solver: str | Backend = "auto",
    episodes: float = defaults.EPISODES,
    seed: int = 0,
    keep: int = KEEP,
    feedback: str | Feedback = "bandit",
) -> Recording:
    """Do `optmdp.run`, and keep up to `keep` solves of each model, spread over the run."""
    with Recorder(keep) as recorder:
        result = run(mdp, adversary, learner, solver, episodes, seed, feedback=feedback)
    under = "" if result.feedback == "bandit" else f" under {result.feedback}"
    return recorder.recording(
        f"{result.learner} on {result.mdp} against {result.adversary}{under}, "
        f"{result.episodes:,} episodes, seed {result.seed}"
    )


def spread(size: int, most: int) -> NDArray[np.int64]:
    """At most `most` indices below `size`, evenly spaced, with the last among them."""
    return np.unique(np.linspace(size - 1, 0, min(size, most)).round().astype(np.int64))


def _class_of(entry: dict[str, Any]) -> type[Model[Any]]:
    """A built-in model, or one that is already defined. A script's may have become a module's."""
    name, path = entry["name"], entry.get("class")
    if path is None:
        if name not in MODELS:
            raise unknown("model", name, MODELS)
        return model_class(name)
    alike = (
        kind
        for kind in reversed(DEFINED.values())
        if (getattr(kind, "name", None), kind.__qualname__) == (name, path.partition(":")[2])
    )
    if found := DEFINED.get(path) or next(alike, None):
        return found
    raise InputError(
        f"it holds problems of {path}, and a recording loads no code: "
        f"import that class first, or add --model {path}"
    )


def _digest(array: NDArray[Any]) -> str:
    header = f"{array.dtype.str}{array.shape}".encode()
    return hashlib.sha256(header + array.tobytes()).hexdigest()[:20]
