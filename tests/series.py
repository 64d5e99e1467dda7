"""Made-up series in the form of the public files that docs/tracker.md reads."""

import numpy as np
import pandas as pd


def write_public_files(folder):
    rng = np.random.default_rng(0)
    (folder / "Seattle").mkdir()
    for first in range(1, 689, 43):  # the delays stay for 43 slices
        seconds = rng.integers(250, size=(48, 48)) / 100
        text = "\n".join(",".join(map(str, row)) for row in seconds.tolist())
        for t in range(first, first + 43):
            (folder / f"Seattle/SeattleData_{t}").write_text(text)
    hours = np.arange(100 * 24)
    prices = 40 - 15 * np.cos(hours * np.pi / 12) + rng.normal(0, 3, len(hours))
    table = pd.DataFrame(
        {"Real price": prices}, pd.date_range("2015-01-04", periods=2400, freq="h")
    )
    table.to_csv(folder / "Forecasts_BE_DNN_LEAR_ensembles.csv")
