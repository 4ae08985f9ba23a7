from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.calls import all_pages, npz, problem, upload

CSV = b"size,price\n1,2\n2,4.5\n3,5\n"


def test_a_dataset_is_described_used_and_deleted(server, client):
    before = server.files()
    uploaded = client.post("/v1/datasets", content=CSV, headers={"Content-Type": "text/csv"})
    dataset = uploaded.json()
    assert (uploaded.status_code, dataset["rows"], dataset["size_bytes"]) == (201, 3, len(CSV))
    assert [column["name"] for column in dataset["columns"]] == ["size", "price"]
    path = f"/v1/datasets/{dataset['id']}"
    assert client.get(path).json() == dataset

    spec = {"data": {"dataset_id": dataset["id"], "target": "price"}, "penalty": "none"}
    assert client.post("/v1/fit", json=spec).json()["coefficients"] == pytest.approx([1.5])

    assert client.delete(path).status_code == 204
    for reply in (client.get(path), client.post("/v1/fit", json=spec), client.post("/v1/jobs", json=spec)):
        problem(reply, 404, "dataset_not_found")
    assert server.files() == before


def test_the_id_depends_on_the_bytes_and_the_options(client):
    def id_of(content, **options):
        return client.post("/v1/datasets", params=options, content=content).json()["id"]

    table = b"1,2\n3,4\n5,7\n"
    assert id_of(table, header=True) == id_of(iter([table[:5], table[5:]]), header=True)
    assert len({id_of(table, header=True), id_of(table, header=False), id_of(table + b"8,9\n", header=True)}) == 3


def test_simultaneous_uploads_of_one_file_store_it_once(client):
    content = npz(rows=60_000, seed=11)
    with ThreadPoolExecutor(4) as threads:
        (id,) = set(threads.map(lambda _: upload(client, content), range(4)))
    assert client.get("/v1/datasets").text.count(id) == 1
    assert client.post("/v1/fit", json={"data": {"dataset_id": id}, "penalty": "ridge", "lambda": 1}).is_success


@pytest.mark.parametrize("content", [b"", b"not an archive"])
def test_a_file_that_cannot_be_read_leaves_nothing(server, client, content):
    before = server.files()
    assert client.post("/v1/datasets?format=npz", content=content).status_code == 422
    assert server.files() == before


@pytest.mark.parametrize(("query", "field"), [("format=word", "format"), ("seperator=tab", "seperator")])
def test_a_bad_option_is_named(client, query, field):
    reply = client.post(f"/v1/datasets?{query}", content=CSV)
    problem(reply, 422, "invalid_input")
    assert reply.json()["errors"][0]["field"] == field


def test_pages_hold_each_dataset_once_newest_first(scripted):
    ids = [upload(scripted.client, npz(seed=100 + seed)) for seed in range(5)]
    pages = all_pages(scripted.client, "/v1/datasets", limit=2)
    assert [dataset["id"] for page in pages for dataset in page][:5] == ids[::-1]
    assert all(1 <= len(page) <= 2 for page in pages)
