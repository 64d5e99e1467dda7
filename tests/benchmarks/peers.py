"""Tools that we measure against, each installed in an environment of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HOME = Path(os.environ.get("OPTMDP_PEERS", Path.home() / ".cache" / "optmdp"))

_ONE_THREAD = {
    **dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}


@dataclass(frozen=True)
class Peer:
    """The environment HOME / name, which is made on first use."""

    name: str
    packages: tuple[str, ...]
    without_dependencies: tuple[str, ...] = ()

    def call(self, script, **job):
        """Run a script of this folder on one core, with `job` as JSON on its standard input.

        Arrays arrive as lists. The script's last line of output is JSON, and is returned.
        """
        output = subprocess.check_output(
            [self._python(), "-P", Path(__file__).with_name(script)],
            input=json.dumps(job, default=lambda array: np.asarray(array).tolist()),
            text=True,
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": ""},
            preexec_fn=_keep_to_one_core if hasattr(os, "sched_setaffinity") else None,
        )
        return json.loads(output.splitlines()[-1])

    def _python(self):
        python, stamp = HOME / self.name / "bin" / "python", HOME / self.name / "installed"
        wanted = " ".join(self.packages + self.without_dependencies)
        if not (stamp.exists() and stamp.read_text() == wanted):
            subprocess.run([sys.executable, "-m", "venv", HOME / self.name], check=True)
            install = [python, "-m", "pip", "install", "--quiet"]
            subprocess.run([*install, *self.packages], check=True)
            if self.without_dependencies:
                subprocess.run([*install, "--no-deps", *self.without_dependencies], check=True)
            stamp.write_text(wanted)
        return python


def _keep_to_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
