import subprocess
import sys

from tests.servers import environment

CALLEE = """
from solvers.compiled import subroutine

@subroutine
def factor():
    return {}
"""
CALLER = """
from callee import factor
from solvers.compiled import kernel

@kernel
def scale(value: int) -> int:
    return factor() * value

print(scale(7), "loaded" if scale.stats.cache_hits else "compiled")
"""


def test_an_upgrade_of_a_subroutine_reaches_the_cached_kernels_of_other_files(tmp_path):
    def run_with(factor):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        variables = environment() | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "caller.py"], env=variables, text=True).strip()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run_with(factor) for factor in (2, 2, 3)] == ["14 compiled", "14 loaded", "21 compiled"]
