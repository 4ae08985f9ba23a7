import json

import pytest

from tests.service.calls import read_reply


@pytest.mark.parametrize("size", [20, 2_000_000])
def test_a_request_that_offers_http2_is_served_over_http1(scripted, size):
    body = json.dumps({"padding": 3}).encode().ljust(size)
    connection = scripted.begin("POST /v1/fit", body, Connection="Upgrade, HTTP2-Settings", Upgrade="h2c")
    assert read_reply(connection)[1]["padding"] == "..."
    connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert read_reply(connection) == (200, {"status": "ok"})
