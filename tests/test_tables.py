import gzip
import io
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cs336_data.formats import parquet as parquet_reader
from cs336_data.formats.pages import MAX_PAGE_BYTES
from cs336_data.formats.parquet_blocks import largest_block, row_groups
from tests.inputs import COMPRESSORS, PAGES, contents, read, save

ROWS = [{"text": text, "url": url} for url, text in PAGES]
LAYOUTS = {
    "c4": lambda url, text: {"text": text, "timestamp": "2019-04-25T12:57:54Z", "url": url},
    "dolma": lambda url, text: {"id": "1", "text": text, "source": "cc", "metadata": {"url": url}},
    "dolma-by-id": lambda url, text: {"id": url, "text": text, "metadata": {"length": 1}},
    "fineweb": lambda url, text: {"text": text, "id": "<urn:uuid:1>", "url": url, "language_score": 0.5},
    "paloma": lambda url, text: {"text": text, "subdomain": "a.example", "metadata": {"url": url, "date": "2020"}},
    "hplt": lambda url, text: {"f": "./a.warc.gz", "o": 1, "u": url, "text": text, "id": "a1"},
    "dclm": lambda url, text: {"text": text, "metadata": {"WARC-Target-URI": url, "WARC-Type": "response"}},
    "oscar": lambda url, text: {"text": text, "warc_headers": {"warc-target-uri": url}},
    "oscar-on-the-hub": lambda url, text: {"text": text, "meta": {"warc_headers": {"warc-target-uri": url}}},
    "metadata-as-text": lambda url, text: {"text": text, "meta": json.dumps({"url": url})},
}


def jsonl(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows).encode()


def parquet(rows, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else pa.table(rows), file, **options)
    return file.getvalue()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts_give_the_same_pages_in_both_formats(tmp_path, layout):
    rows = [LAYOUTS[layout](*page) for page in PAGES]
    lines, table = save(tmp_path, "a", jsonl(rows)), save(tmp_path, "b", parquet(rows, row_group_size=3))
    assert contents(lines) == (PAGES, "") and read(lines) == read(table)
    others = {name: value for name, value in rows[0].items() if name not in ("text", "url")}
    assert json.loads(read(lines)[0][0].metadata) == others


@pytest.mark.parametrize("write", [jsonl, parquet])
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_any_compression(tmp_path, write, codec):
    assert contents(save(tmp_path, "a", COMPRESSORS[codec](write(ROWS)))) == (PAGES, "")


@pytest.mark.parametrize("write", [jsonl, parquet])
def test_the_text_field_can_be_named_and_a_missing_one_lists_the_fields(tmp_path, write):
    path = save(tmp_path, "a", write([{"body": "words", "year": 1}, {"body": None, "year": 2}]))
    assert contents(path, text_field="body") == ([("", "words"), ("", "")], "")
    pages, damage = read(path)
    assert not pages and "no field 'text' (fields found: 'body', 'year')" in damage
    assert "string" in read(path, text_field="year")[1]


@pytest.mark.parametrize("write", [jsonl, parquet])
def test_a_row_over_the_limit_is_counted(tmp_path, write):
    sizes = [1, MAX_PAGE_BYTES + 1, MAX_PAGE_BYTES - 20, 2 * MAX_PAGE_BYTES + 1]
    pages, damage = read(save(tmp_path, "a", write([{"text": "a" * size} for size in sizes])))
    assert [(len(page.text), page.problem) for page in pages] == [
        (1, ""),
        (0, "too_large"),
        (sizes[2], ""),
        (0, "too_large"),
    ]
    assert not damage


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"".join(b"\xef\xbb\xbf" + line for line in data.splitlines(keepends=True)),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"  \n \t\n\n"),
        lambda data: data.rstrip(),
        lambda data: data.decode().encode("utf-16"),
        lambda data: gzip.compress(data.decode().encode("utf-32")),
    ],
)
def test_json_lines_as_people_save_them(tmp_path, change):
    assert contents(save(tmp_path, "A.JSONL", change(jsonl(ROWS, ensure_ascii=False)))) == (PAGES, "")


def test_lone_surrogates_nan_and_unicode_line_breaks(tmp_path):
    data = jsonl([{"text": "a\ud83d b 😀", "note": "\udc00", "score": float("nan")}])
    data += jsonl([{"text": "a\u2028b\x85c"}], ensure_ascii=False)
    (first, second), damage = read(save(tmp_path, "a.jsonl", data))
    assert (first.text.decode(), second.text.decode(), damage) == ("a\ufffd b 😀", "a\u2028b\x85c", "")
    assert first.metadata == '{"note":"\ufffd","score":NaN}'


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"url": "u", "text": "cut', "fields found: 'url', 'text'"),
        (b'{"content": "a", "id": 1}', "fields found: 'content', 'id'"),
        (b"words", "not valid JSON"),
        (b"[1, 2]", "not a JSON object"),
        ('{"text": "déjà vu"}'.encode("cp1252"), "not UTF-8"),
        pytest.param(b'{"text": ' + b"[" * 100_000, "nested too deeply", id="deeper"),
    ],
)
def test_a_broken_line_is_named_and_no_good_line_is_lost(tmp_path, at, line, cause):
    lines = jsonl(ROWS).splitlines()
    pages, damage = contents(save(tmp_path, "a.jsonl", b"\n".join([*lines[:at], line, *lines[at:]])))
    assert pages == PAGES and f"line {at + 1} " in damage and cause in damage


def test_lines_of_any_length_cross_chunks_unchanged(tmp_path):
    rng = random.Random(0)
    pages = [("", rng.randbytes(int(2 ** rng.uniform(0, 20))).hex()) for _ in range(100)]
    data = jsonl({"text": text} for _, text in pages)
    assert contents(save(tmp_path, "a", data)) == (pages, "")
    found, damage = contents(save(tmp_path, "a", COMPRESSORS["gzip"](data)[: len(data) // 4]))
    assert found == pages[: len(found)] and len(found) > 10 and "cut short" in damage


def test_no_line_is_glued_together_across_a_corrupt_member(tmp_path):
    start, middle, end = (
        gzip.compress(part) for part in (b'{"text": "one', b'"}\n{"text": "t', b'wo"}\n{"text": "3"}')
    )
    pages, damage = contents(save(tmp_path, "a.jsonl.gz", start + middle[:-8] + b"12345678" + end))
    assert pages == [("", "3")] and "corrupt" in damage


def test_an_endless_run_of_broken_lines_is_given_up(tmp_path):
    assert "100,000 lines in a row" in read(save(tmp_path, "a.jsonl", b"1\n" * 200_000))[1]


def test_parquet_column_types(tmp_path):
    columns = {
        "text": pa.array(["a", "a"]).dictionary_encode(),
        "seen": pa.array([1, None], pa.timestamp("ns")),
        "tags": [["x"], []],
        "blob": [b"\xff", None],
    }
    (first, second), damage = read(save(tmp_path, "a.parquet", parquet(columns)))
    assert (first.text, second.text, damage) == (b"a", b"a", "")
    assert json.loads(first.metadata)["seen"] == "1970-01-01 00:00:00.000000001"
    assert contents(save(tmp_path, "a.parquet", parquet({"text": [b"a\xff"]}))) == ([("", "a\ufffd")], "")


def test_damaged_parquet(tmp_path):
    data = parquet(ROWS, row_group_size=1, write_page_checksum=True, compression="none", write_statistics=False)
    pages, damage = contents(save(tmp_path, "a.parquet", data.replace(b"named", b"NAMED")))
    assert pages == [PAGES[0], *PAGES[2:]] and "row group 2" in damage
    assert "cut short" in read(save(tmp_path, "a.parquet", data[:-20]))[1]


def test_no_flipped_bit_in_a_parquet_footer_crashes_the_reader(tmp_path):
    data = parquet([{"text": "words", "tags": ["a"]}], store_schema=False)
    footer = range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data))
    flipped = (data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :] for at in footer for bit in (2, 16))
    damaged = [bool(read(save(tmp_path, "a.parquet", variant))[1]) for variant in flipped]
    assert any(damaged) and not all(damaged)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_parquet_block_is_measured_before_it_is_decompressed(tmp_path, monkeypatch, version, use_dictionary):
    texts = [f"{number:1000}" for number in range(3000)] + ["a" * 5_000_000]
    data = parquet({"text": texts}, data_page_version=version, use_dictionary=use_dictionary, write_batch_size=10)
    file = io.BytesIO(data)
    assert 5_000_000 < largest_block(file, row_groups(file)[0]) < 6_100_000
    monkeypatch.setattr(parquet_reader, "MAX_BLOCK_BYTES", 4 << 20)
    pages, damage = read(save(tmp_path, "a.parquet", data))
    assert not pages and "the limit is 4 MiB" in damage


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"subdomain": "5_www.theguardian.com"}, "www.theguardian.com"),
        ({"metadata": {"source_domain": "bbc.co.uk"}}, "bbc.co.uk"),
        ({"url": "", "subdomain": "1_a.com", "meta": {"url": "http://b.com/"}}, "http://b.com/"),
        *(({"subdomain": name}, "") for name in ("00_AskReddit", "cs.AI", "physics.optics", "c4_en", 5)),
        ({"u": "a user", "id": 3}, ""),
    ],
)
def test_a_host_stands_in_for_a_missing_url(tmp_path, fields, url):
    assert contents(save(tmp_path, "a", jsonl([{"text": "a", **fields}]))) == ([(url, "a")], "")


@pytest.mark.parametrize(
    "value",
    [
        str(2**127 + 1),
        f"[{-(2**63) - 1}]",
        "0.10000000000000000000001",
        "1e400",
        "-Infinity",
        "7" * 5000,
        "[" * 300 + "]" * 300,
    ],
    ids=lambda value: value[:12],
)
def test_json_metadata_is_not_altered(tmp_path, value):
    (page,), damage = read(save(tmp_path, "a", f'{{"text": "a", "x": {value}}}'.encode()))
    assert (page.metadata, damage) == (f'{{"x":{value}}}', "")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1], pa.timestamp("ns")), '"1970-01-01 00:00:00.000000001"'),
        (pa.array([1], pa.timestamp("ms", "Mars/Olympus")), '"1970-01-01 00:00:00.001Z"'),
        (pa.array([1], pa.time64("ns")), '"00:00:00.000000001"'),
        (pa.array([1], pa.duration("ns")), '"1 ns"'),
        (pa.array([3_000_000], pa.date32()), '"10183-09-21"'),
        (pa.array([Decimal(f"{10**36}.5")]), f"{10**36}.5"),
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        (pa.array([float("-inf")], pa.float32()), "-Infinity"),
        (pa.array([0.5]).cast(pa.float16()), "0.5"),
        (pa.array([b"\xff\0"], pa.binary(2)), '{"base64":"/wA="}'),
        (pa.array([b"\xff"]).view(pa.string()), '{"base64":"/w=="}'),
        (pa.array([b"words"]), '"words"'),
        (pa.array([bytes(16)], pa.uuid()), '"00000000-0000-0000-0000-000000000000"'),
        (pa.array(["a"]).dictionary_encode(), '"a"'),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.duration("s"))), '{"k":"1 s"}'),
        (pa.array([[(1, 2), (1, 3)]], pa.map_(pa.int8(), pa.int8())), "[[1,2],[1,3]]"),
        (pa.StructArray.from_arrays([pa.array([1]), pa.array([2])], ["a", "a"]), '{"a":1,"a_":2}'),
    ],
    ids=range(17),
)
def test_parquet_metadata_is_not_altered_at_any_depth(tmp_path, column, expected):
    column = column.take(pa.array([None, 0]))
    inner = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 0, 2], column)], ["list"])
    pages, damage = read(save(tmp_path, "a", parquet({"text": ["a", "b"], "top": column, "inner": inner})))
    assert not damage and [page.metadata for page in pages] == [
        '{"top":null,"inner":{"list":[]}}',
        f'{{"top":{expected},"inner":{{"list":[null,{expected}]}}}}',
    ]


def test_another_table_in_a_folder_named_documents_keeps_its_fields(tmp_path):
    row = {"id": "a", "url": "u", "text": "words", "metadata": "x", "year": 1}
    (page,), _ = read(save(tmp_path, "documents/a.parquet", parquet([row])))
    assert json.loads(page.metadata) == {"id": "a", "metadata": "x", "year": 1}
