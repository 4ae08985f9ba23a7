"""The README and the manual: their requests run, and their links lead somewhere.

Every `json` block is a request for /v1/fit. In `sh` blocks, each call of `curl`, `regfit fit` or `regfit predict` is
run in the page's order, and the word ID stands for the id in the last reply.
"""

import json
import re
import shlex
import subprocess
import sys

import pytest
from pyarrow import csv, parquet

from service.schemas.choices import LossName, PenaltyName
from tests.servers import ROOT, Server, environment

MANUAL = sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))
PAGES = {name: (ROOT / name).read_text(encoding="utf-8") for name in ["README.md", "examples/README.md", *MANUAL]}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
DEFAULT_ADDRESS = re.compile(r"^(http://)?(localhost|127\.0\.0\.1):8000(?=/)")


def blocks(page, language):
    return [text for found, text in FENCED.findall(PAGES[page]) if found == language]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if re.match(r" *(curl|regfit (fit|predict)) ", line)]


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", PAGES[page]))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(command, folder):
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{shlex.join(command)}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def manual_server(tmp_path_factory):
    """Default settings, but for the Parquet folder that docs/large-data.md names."""
    root = tmp_path_factory.mktemp("parquet")
    table = csv.read_csv(ROOT / "examples/diabetes.csv").rename_columns({"progression": "price"})
    parquet.write_to_dataset(table, root / "sales/2024")
    with Server(tmp_path_factory.mktemp("manual"), parquet_root=root) as running:
        yield running


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "json")])
def test_the_requests_converge(client, page):
    for request in blocks(page, "json"):
        reply = client.post("/v1/fit", content=request)
        assert reply.status_code == 200, request + reply.text
        result = reply.json()
        # Training may stop early on purpose.
        assert result["diagnostics"]["converged"] or "best_epoch" in result, request


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_succeed(manual_server, page, tmp_path):
    url = manual_server.url
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    last_id = "ID"
    for program, *words in commands(page):
        arguments = [re.sub(r"\bID\b", last_id, DEFAULT_ADDRESS.sub(url, word)) for word in words]
        addresses = [word for word in arguments if "://" in word or "/v1/" in word]
        assert all(address.startswith(f"{url}/") for address in addresses), "Use 127.0.0.1:8000."
        if program == "regfit":
            run([sys.executable, "-m", "service", *arguments], tmp_path)
            continue
        assert addresses, "Use 127.0.0.1:8000."
        output = run(["curl", "--silent", "--fail-with-body", "--noproxy", "*", *arguments], tmp_path)
        reply = json.loads(output) if output.startswith("{") else {}
        assert "error" not in reply
        last_id = reply.get("id", last_id)


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {link.partition("#")[0] for link in links("README.md")} == set()


def test_the_guide_names_every_penalty_and_loss():
    assert [name for name in [*PenaltyName, *LossName] if f"`{name}`" not in PAGES["docs/choosing.md"]] == []


def test_every_loss_has_a_request(client):
    results = [client.post("/v1/fit", content=request).json() for request in blocks("docs/losses.md", "json")]
    assert {result["spec"]["loss"] for result in results} == set(LossName)
