import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from service.cli import main
from tests.servers import environment

_DIRECT = {"no_proxy": "*", "NO_PROXY": "*"}


@pytest.fixture
def regfit(tmp_path, monkeypatch):
    """Runs a command in this process and in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, **variables):
        with patch.dict(os.environ, environment() | _DIRECT | {"COLUMNS": "200"} | variables, clear=True):
            outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == code, outcome.output
        return outcome

    return run


@pytest.fixture
def spawn(tmp_path):
    """Starts a command as a process. Its temporary files go in `tmp_path / "temporary"`."""
    (tmp_path / "temporary").mkdir()
    variables = environment() | _DIRECT | {"TMPDIR": str(tmp_path / "temporary"), "TERM": "xterm"}
    with ExitStack() as stack:

        def start(*arguments, **options):
            command = [sys.executable, "-m", "service", *map(str, arguments)]
            # A shell starts background commands, as these tests may be, with Ctrl-C ignored. A terminal does not.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=variables, **options))
            stack.callback(process.kill)
            return process

        yield start
