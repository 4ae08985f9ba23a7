import re
import subprocess
import sys

from service.settings import Settings
from tests.servers import ROOT, environment


def serve(*flags, **settings):
    command = [sys.executable, "-m", "service", "serve", *map(str, flags)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=60)


def test_a_bad_setting_is_named(tmp_path):
    result = serve("--data-dir", tmp_path, workers=0, max_body_bytes=-1)
    assert result.returncode == 2
    assert sorted(re.findall(r"^REGFIT_\w+", result.stderr, re.MULTILINE)) == [
        "REGFIT_MAX_BODY_BYTES",
        "REGFIT_WORKERS",
    ]


def test_two_servers_cannot_share_a_data_folder(scripted, tmp_path):
    result = serve("--data-dir", scripted.data_dir, data_dir=tmp_path, port=0)
    assert result.returncode == 1
    assert f"Another regfit is using {scripted.data_dir}" in result.stderr


def test_a_port_in_use_is_a_plain_message(scripted, tmp_path):
    result = serve("--port", scripted.port, data_dir=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("regfit cannot start:")
    assert str(scripted.port) in result.stderr


def test_the_manual_lists_exactly_the_settings_there_are():
    documented = re.findall(r"^\| `REGFIT_(\w+)`", (ROOT / "docs/operating.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(name.upper() for name in Settings.model_fields)
