"""What all figures share: their look, fonts, colours and numbers."""

import io
import math
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from unicodedata import east_asian_width

from matplotlib import font_manager, rc_context, rcParams, rcParamsDefault
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.ticker import EngFormatter

from optmdp.errors import InputError
from optmdp.learners import LEARNERS
from optmdp.specs import parse_spec

COLOURS = [
    *("#1f6fb4", "#e8710a", "#1a9850", "#d62839", "#8456c4", "#17b3c9", "#8c5a3c", "#e467b5"),
    *("#a8a614", "#5c6f8a", "#111111", "#a3116b", "#e6b000", "#00665e"),
]
MARKERS = "osD^vPX<>*hpd"  # one fewer than the colours, so that the pairs do not repeat
UNIFORM: dict[str, Any] = {"color": "#8a8f98", "linestyle": (0, (4, 2)), "linewidth": 1.0}
COLUMN = 3.25  # inches, as on a page of two columns
DPI = 220
_FONT = "DejaVu Sans"
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#8a8f98",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 8,
    "axes.titley": 1.0,
    "font.size": 8,
    "grid.color": "#e9ebee",
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3; embedding is slow, so there is one face only
    "xtick.color": "#555a63",
    "ytick.color": "#555a63",
}

Styles = Mapping[str, dict[str, Any]]


@contextmanager
def drawing(labels: Iterable[str] = (), maths: bool = False) -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's own Matplotlib settings.

    `labels` are the user's texts. Their dollar signs enclose mathematics only if `maths` is set.
    """
    labels = set(labels)
    for label in labels if maths else []:
        _check_maths(label)
    plain = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"}
    fonts = _fonts_for(frozenset(filter(str.isprintable, "".join(labels))))
    style: Any = plain | _STYLE | {"font.family": fonts, "text.parse_math": maths}
    with rc_context(style), warnings.catch_warnings():
        if labels:  # `_fonts_for` has named them all in one warning
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _check_maths(label: str) -> None:
    from matplotlib.mathtext import MathTextParser

    try:
        if has_maths(label):
            MathTextParser("path").parse(" ".join(label.split()))
    except ValueError as error:
        cause = str(error).splitlines()[-1]
        raise InputError(f"cannot draw the maths in {label!r} ({cause}): mend the label") from None


def has_maths(label: str) -> bool:
    dollars = label.count("$") - label.count(r"\$")
    return dollars > 0 and dollars % 2 == 0


def _fonts_for(characters: frozenset[str]) -> list[str]:
    """The usual font, and then installed ones for the characters that it lacks."""
    fonts, missing = [_FONT], {each for each in characters if not each.isascii()}
    for path in [font_manager.findfont(_FONT), *_installed()] if missing else []:
        with suppress(OSError, RuntimeError):  # not a font that can be read
            font = FT2Font(path)
            found = {each for each in missing if font.get_char_index(ord(each))}
            if found and font.scalable:
                font_manager.fontManager.addfont(path)
                fonts, missing = [*fonts, font.family_name], missing - found
        if not missing:
            break
    if missing:
        lacking = f"no installed font has {''.join(sorted(missing))[:20]}, so figures show boxes"
        warnings.warn(
            f"{lacking}: install one, such as Noto Sans, or change the label", stacklevel=2
        )
    return list(dict.fromkeys(fonts))


@cache
def _installed() -> list[str]:
    """Font files, upright sans-serif ones first. Matplotlib's own list misses newly added ones."""
    styled = "bold", "italic", "oblique", "light", "thin", "black", "serif", "mono"
    files = font_manager.findSystemFonts()
    return sorted(files, key=lambda file: (sum(word in file.lower() for word in styled), file))


def rendered(figure: Figure, kind: str = "png") -> bytes:
    content = io.BytesIO()
    undated = {"CreationDate": None} if kind == "pdf" else {}  # the same runs give the same file
    figure.savefig(content, format=kind, dpi=DPI, metadata=undated)
    return content.getvalue()


def styles(names: Iterable[str]) -> Styles:
    """A colour and a marker for each name, in turn."""
    return {name: _style(place) for place, name in enumerate(dict.fromkeys(names))}


def learner_styles(specs: Mapping[str, str]) -> Styles:
    """For learners by name, with their specs. Each has its colour in every study, if it is free.

    A built-in learner has one of its own under any label. Any other gets one from its name.
    """
    own = {name: place for place, name in enumerate(each for each in LEARNERS if each != "uniform")}
    places: dict[int, str] = {}
    for name in sorted(specs, key=lambda name: (specs[name] not in own, name)):
        if (place := own.get(parse_spec(specs[name])[0])) is not None:
            places.setdefault(place, name)
    spare = list(range(len(own), len(COLOURS)))
    for name in sorted(set(specs) - set(places.values())):
        first = zlib.crc32(name.encode()) % max(1, len(spare))
        wishes = [*spare[first:], *range(len(COLOURS) + len(specs))]
        places[next(place for place in wishes if place not in places)] = name
    looks = {name: _style(place) for place, name in places.items()}
    return {name: looks[name] for name in specs}


def _style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def amount(value: float, beside: float = 0.0) -> str:
    """Three digits, or whole units from 100 on; no finer than the larger number `beside` it."""
    size = max(abs(value), abs(beside))
    if not 1e-5 < size < 1e12:
        return f"{value:z.3g}"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(size)))}f}"


_engineering = EngFormatter(sep="")


def short(value: float, _: object = None) -> str:
    return (
        _engineering(value) if abs(value) >= 1000 else f"{value:.3g}".replace("-", "\N{MINUS SIGN}")
    )


def letters(text: str) -> int:
    """The width of a text's longest line, in Latin letters."""
    wide = [sum(1 + (east_asian_width(c) in "WF") for c in line) for line in text.splitlines()]
    return max(wide, default=0)


def fitted(text: str, width: int) -> str:
    """A user's text in at most three lines of this many letters. Mathematics stays whole."""
    text = " ".join(text.split())
    if rcParams["text.parse_math"] and has_maths(text):
        return text
    width = width * len(text) // max(1, letters(text)) or 1
    if len(text) > (most := 3 * width - 6):
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    # A spec has no spaces, and breaks best after its commas.
    lines = textwrap.fill(text.replace(",", ",\0 "), width + 4 * ("," in text))
    return lines.replace("\0 ", "").replace("\0", "")
