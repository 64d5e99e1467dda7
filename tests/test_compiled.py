import subprocess
import sys

KERNEL = "from optmdp.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_cached_kernel_is_renewed_when_one_that_it_calls_changes(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import one", "two", "2 * one()"))

    def result(value):
        (tmp_path / "inner.py").write_text(KERNEL.format("", "one", value))
        script = "from outer import two; print(two(), sum(two.stats.cache_hits.values()))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [result(1), result(1), result(10)] == [["2", "0"], ["2", "1"], ["20", "0"]]
