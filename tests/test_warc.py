import gzip
import io
import random
import re
import subprocess
import sys
import zlib
from functools import partial
from importlib import import_module
from itertools import accumulate, product

import brotli
import pytest
from fastwarc.warc import ArchiveIterator
from warcio import ArchiveIterator as WarcioIterator

from cs336_data.core.errors import DamagedInput, GarbledInput
from cs336_data.formats import page_of, read_pages, read_records, streams, warc
from cs336_data.formats.codings import decoded
from cs336_data.formats.pages import MAX_PAGE_BYTES
from cs336_data.urls import domain_of
from tests.inputs import COMPRESSORS, PAGES, contents, member, read, save, wet_members, wet_records

HTML = "<html><body><p>Très bien.</p></body></html>".encode()


def response(body, *headers, status="200 OK", content_type="text/html", **warc_headers):
    lines = [f"HTTP/1.1 {status}", *([f"Content-Type: {content_type}"] if content_type else []), *headers, "", ""]
    return member("response", "http://a.example/", "\r\n".join(lines).encode() + body, **warc_headers)


def chunked(body):
    pieces = [body[at : at + 17] for at in range(0, len(body), 17)]
    return b"".join(b"%X;note\r\n%b\r\n" % (len(piece), piece) for piece in pieces) + b"0\r\n\r\n"


def test_records_agree_with_fastwarc(tmp_path):
    rng = random.Random(0)
    bodies = [rng.randbytes(rng.choice([0, 1, 100, 20_000, 300_000])) for _ in range(40)] + [b"\r\n\r\nWARC/1.0\r\n"]
    data = b"".join(member("resource", f"http://a.example/{n}", body, X_Note="a: b") for n, body in enumerate(bodies))
    theirs = [
        ({name.lower(): value for name, value in record.headers.asdict().items()}, record.reader.read())
        for record in ArchiveIterator(io.BytesIO(data), parse_http=False)
    ]
    assert [body for _, body in theirs] == bodies
    for variant in (data, gzip.decompress(data)):
        assert [(record.headers, record.body) for record in read_records(save(tmp_path, "a", variant))] == theirs


def test_a_record_becomes_a_page(tmp_path):
    data = member("warcinfo", "", b"a: b") + member(
        "conversion", "u", b"hi", WARC_Identified_Content_Language="zho,eng"
    )
    info, record = read_records(save(tmp_path, "a.wet.gz", data))
    assert page_of(info) is None
    assert page_of(record, number=7) == (7, "u", b"hi", "zho,eng", "", "", b"")
    with pytest.raises(DamagedInput, match="JSON Lines, not a WARC"):
        list(read_records(save(tmp_path, "a.jsonl", b'{"text": "a"}')))


def test_a_url_cannot_add_headers(tmp_path):
    data = member("conversion", "http://a.example/\r\nContent-Length: 1\r\n\r\n", b"whole")
    assert [page.text for page in read(save(tmp_path, "a.wet.gz", data))[0]] == [b"whole"]


@pytest.mark.parametrize("codec", ["plain", "gzip", "zstd"])
def test_a_file_cut_at_any_offset_keeps_its_whole_records(tmp_path, codec):
    members = [COMPRESSORS[codec](record) for record in wet_records()]
    data, ends = b"".join(members), list(accumulate(map(len, members)))
    for cut in range(len(data)):
        pages, damage = contents(save(tmp_path, "a.wet", data[:cut]))
        whole = sum(end <= cut for end in ends)
        # A record that lacks only its last line ends, or its gzip trailer, is still whole.
        in_trailer = ends[whole] - cut <= {"plain": 4, "gzip": 14, "zstd": 4}[codec]
        assert pages == PAGES[:whole] or (in_trailer and pages == PAGES[: whole + 1]), cut
        assert bool(damage) == (cut not in (0, *ends)), cut


@pytest.mark.parametrize("codec", ["gzip", "zstd", "xz"])
def test_a_file_compressed_whole_and_then_cut(tmp_path, codec):
    rng = random.Random(1)
    pages = [(f"http://a.example/{n}", rng.randbytes(5000).hex()) for n in range(100)]
    data = COMPRESSORS[codec](gzip.decompress(b"".join(member("conversion", u, t.encode()) for u, t in pages)))
    for tenths in range(3, 10):
        found, damage = contents(save(tmp_path, "a.wet", data[: len(data) * tenths // 10]))
        assert found == pages[: len(found)] and "cut short" in damage
        assert len(found) >= 10 * tenths - (15 if codec == "zstd" else 2)  # zstd decodes 128 KiB at a time.


def test_a_corrupt_member_loses_only_its_own_record(tmp_path):
    first, second, *rest = wet_members()
    for at in [0, 1, 2, *range(10, len(second) - 9), *range(len(second) - 8, len(second))]:  # The rest is unchecked.
        corrupt = second[:at] + bytes([second[at] ^ 0x55]) + second[at + 1 :]
        pages, damage = contents(save(tmp_path, "a.wet.gz", b"".join([first, corrupt, *rest])))
        assert (pages, bool(damage)) in [([PAGES[0], *PAGES[2:]], True), (PAGES, False)], at


def test_a_corrupt_first_member_and_a_corrupt_large_one(tmp_path):
    large = member("conversion", "u", b"many words " * 600_000)
    for corrupt in (wet_members()[0], large):
        data = corrupt[:-8] + b"\1\2\3\4" + corrupt[-4:] + b"".join(wet_members())
        pages, damage = contents(save(tmp_path, "no-suffix", data))
        assert pages == PAGES and "corrupt" in damage


@pytest.mark.parametrize("codec", ["plain", "gzip"])
@pytest.mark.parametrize("length", ["0", "5", "-1", "x", "{less}", "{more}", "300", "99999", "99999999999", "9" * 50])
def test_a_wrong_content_length_loses_only_its_own_record(tmp_path, codec, length):
    records, size = wet_records(), len(PAGES[1][1].encode())
    header = "Content-Length: " + length.format(less=size - 2, more=size + 5)
    records[1] = re.sub(rb"Content-Length: \d+", header.encode(), records[1])
    pages, damage = contents(save(tmp_path, "a.wet", b"".join(map(COMPRESSORS[codec], records))))
    assert pages == [PAGES[0], *PAGES[2:]] and "record 2" in damage


def test_junk_between_records_loses_nothing(tmp_path):
    pages, damage = contents(save(tmp_path, "a.wet", b"junk\n".join(wet_records())))
    assert pages == PAGES and "the first of 3 faults" in damage


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("empty-member.wet.gz", gzip.compress(b"").join(wet_members())),
        ("padded.wet.gz", b"\0\0".join(wet_members()) + bytes(512)),
        ("A.WARC.WET.GZ", b"".join(wet_members())),
        ("gzip.wet", b"".join(wet_members())),
        ("plain.wet.gz", b"".join(wet_records())),
        ("wrong.jsonl", b"".join(wet_records())),
        ("blank-lines.wet", b"\r\n" + b"\r\n".join(wet_records()) + b"\n"),
        ("case.wet", b"".join(wet_records()).replace(b"Content-Length: ", b"content-length:")),
        *((f"whole.{codec}", compress(b"".join(wet_records()))) for codec, compress in COMPRESSORS.items()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_harmless_variants_give_the_clean_result(tmp_path, name, data):
    assert contents(save(tmp_path, name, data)) == (PAGES, "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"filedesc://a.arc 0.0.0.0 20050101000000 text/plain 76\n1 0 Alexa\n", "an ARC file"),
        (gzip.compress(b"http://a.example/ 1.2.3.4 20050101000000 text/html 20\nHTTP/1.0 200 OK\n"), "an ARC file"),
        (b"<!DOCTYPE html><title>503 Slow Down</title>", "HTML page"),
        (b"<?xml version='1.0'?><Error><Code>SlowDown</Code></Error>", "no valid WARC header"),
        (member("warcinfo", "", b"") + member("metadata", "http://a.example/", b'{"Envelope": {}}'), "WAT file"),
        (member("revisit", "u", b""), "none of its WARC records is a page"),
    ],
    ids=range(6),
)
def test_a_file_without_pages_says_why(tmp_path, data, cause):
    pages, damage = read(save(tmp_path, "a.wet.gz", data))
    assert not pages and cause in damage


def test_bracketed_urls_and_upper_case_hosts(tmp_path):
    data = member("conversion", "<http://a.com/>", b"a") + member("conversion", "http://WWW.A.COM/Page", b"b")
    urls = [page.url for page in read(save(tmp_path, "a.wet.gz", data))[0]]
    assert urls[0] == "http://a.com/" and set(map(domain_of, urls)) == {"a.com"}


def test_a_bad_byte_in_wet_text_is_replaced(tmp_path):
    data = member("conversion", "u", "été ".encode() + b"\xff " + "déjà".encode()[:-1])
    assert contents(save(tmp_path, "a.wet.gz", data)) == ([("u", "été \ufffd déj\ufffd")], "")


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (response(HTML), ""),
        (response(HTML, content_type=""), ""),
        (response(HTML, "Content-Encoding: none", content_type="TEXT/HTML; charset=UTF-8"), ""),
        (response(HTML.decode().encode("mac-roman"), content_type="text/html; charset=macintosh"), ""),
        (response(chunked(HTML), "Transfer-Encoding: chunked"), ""),
        (response(chunked(gzip.compress(HTML)), "transfer-encoding: Chunked", "Content-Encoding: GZIP"), ""),
        (response(brotli.compress(HTML), "Content-Encoding: br"), ""),
        (response(COMPRESSORS["zstd"](HTML), "Content-Encoding: zstd"), ""),
        (response(zlib.compress(HTML), "Content-Encoding: deflate"), ""),
        (response(zlib.compress(HTML, wbits=-15), "Content-Encoding: deflate"), ""),
        (response(chunked(HTML)[:-8], "Transfer-Encoding: chunked", WARC_Truncated="length"), ""),
        (member("resource", "http://a.example/", HTML, Content_Type="text/html"), ""),
        (response(chunked(HTML).replace(b"\r\nA;", b"\r\n?;"), "Transfer-Encoding: chunked"), "undecodable"),
        (response(gzip.compress(HTML)[:-8] + bytes(8), "Content-Encoding: gzip"), "undecodable"),
        *(
            (response(random.Random(0).randbytes(999), f"Content-Encoding: {name}"), "undecodable")
            for name in ("gzip", "br", "zstd", "deflate")
        ),
        (response(b"HTTP/1.1 200 OK\r\n\r\n" + HTML, status="100 Continue", content_type=""), ""),
        (response(b"HTTP/1.1 102 Wait\n\nHTTP/2 200\n\n" + HTML, "Link: </a.css>", status="103 Early Hints"), ""),
        (response(b"HTTP/1.1 404 Gone\r\n\r\n" + HTML, status="100 Continue"), "http_status"),
        (response(HTML.decode().encode("mac-roman"), content_type="text/html;\r\n\tcharset=macintosh"), ""),
        (member("response", "http://a.example/", HTML), ""),
        (member("response", "http://a.example/", b"not HTTP"), "undecodable"),
        (response(HTML, status="404 Not Found"), "http_status"),
        (response(HTML, status="301 Moved"), "http_status"),
        (response(b"%PDF-1.7", content_type="application/pdf"), "not_html"),
        (response(b"%PDF-1.7"), "not_html"),
        (response(b"<ul><li>x" * 10_000), "html_too_complex"),
        (response(COMPRESSORS["gzip"](bytes(MAX_PAGE_BYTES + 1)), "Content-Encoding: gzip"), "too_large"),
        (response(brotli.compress(bytes(MAX_PAGE_BYTES + 1), quality=1), "Content-Encoding: br"), "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "record",
)
def test_a_response_is_decoded_or_counted_and_the_next_is_unharmed(tmp_path, record, problem):
    others = member("request", "http://a.example/", b"GET / HTTP/1.1\r\n\r\n") + member("response", "dns:a", b"1")
    pages, damage = read(save(tmp_path, "a.warc.gz", record + others + response(HTML)))
    text = "Très bien.".encode()
    assert [(page.text, page.problem) for page in pages] == [(b"" if problem else text, problem), (text, "")]
    assert not damage


@pytest.mark.parametrize("last", [False, True])
def test_the_size_limit_of_a_record(tmp_path, last):
    records = [member("conversion", "u", b"a" * size) for size in (MAX_PAGE_BYTES, MAX_PAGE_BYTES + 1, 1)]
    pages, damage = read(save(tmp_path, "a.wet.gz", b"".join(records[: 3 - last])))
    expected = [(MAX_PAGE_BYTES, ""), (0, "too_large"), (1, "")]
    assert [(len(page.text), page.problem) for page in pages] == expected[: 3 - last] and not damage


def test_reading_wet_imports_nothing_heavy(tmp_path):
    script = (
        "import sys; from cs336_data.formats import find_sources, read_pages;"
        "assert list(read_pages(find_sources(sys.argv[1:])[0].location));"
        "print(*{'resiliparse', 'pyarrow', 'fsspec', 'httpx', 'numba'} & set(sys.modules))"
    )
    path = save(tmp_path, "a.wet.gz", b"".join(wet_members()))
    assert subprocess.check_output([sys.executable, "-c", script, path]).split() == []


LAYERS = [COMPRESSORS["gzip"], COMPRESSORS["zstd"], brotli.compress, zlib.compress, partial(zlib.compress, wbits=-15)]
CODINGS = ["gzip", "zstd", "br", "deflate", "x-gzip"]


def test_a_body_is_read_whichever_header_is_stale(tmp_path):
    bodies = [layer(HTML) for layer in [bytes, *LAYERS]] + [gzip.compress(HTML[:20]) + gzip.compress(HTML[20:])]
    records = [
        response(frame(body), f"Content-Encoding: {coding}", *transfer)
        for body, frame, coding, transfer in product(
            bodies, (bytes, chunked), CODINGS, ([], ["Transfer-Encoding: chunked"])
        )
    ] + [response(gzip.compress(gzip.compress(HTML)))]
    assert contents(save(tmp_path, "a", b"".join(records))) == (
        [("http://a.example/", "Très bien.")] * len(records),
        "",
    )


def test_no_plain_body_is_changed_by_stale_headers():
    rng = random.Random(0)
    starts = [b"0\n", b"1\r\n", b"12\n", b"ad\n", *(bytes([byte]) for byte in (9, 10, 13, *range(32, 256)))]
    for start, _ in product(starts, range(5)):
        body = start + b"<p>" + bytes(rng.choices(range(32, 127), k=rng.choice([300, 3000])))
        assert decoded(body, ["chunked", "br", "deflate"]) == body, start


@pytest.mark.parametrize("layer", [chunked, *LAYERS[:1], *LAYERS[2:]])
def test_a_cut_body_is_read_up_to_the_cut(layer):
    body = b"<p>" + random.Random(0).randbytes(20_000).hex().encode()
    found = decoded(layer(body)[:15_000], ["chunked", "deflate"])
    assert len(found) > 5000 and body.startswith(found)


def odd_record(rng, number):
    """A record in one of the spellings that old or careless writers use."""
    eol, body = rng.choice([b"\r\n", b"\n"]), b"text\r\n\r\n" * rng.choice([0, 1, 9000]) + b"%d" % number
    url = rng.choice([b"http://a.example/", b"<http://a.example/>", b"http://a.example/caf\xe9 noir"])
    fields = {b"WARC-Type": b"conversion", b"WARC-Target-URI": url, b"Content-Length": b"%d" % len(body)}
    fields[b"X-Note"] = b"one" + eol + b" Content-Length: 1"
    colons = [b": ", b":", b" :\t", b":" + eol + b" "]
    lines = [
        rng.choice([name, name.lower()]) + rng.choice(colons[: 3 + (name == b"Content-Length")]) + value
        for name, value in rng.sample(list(fields.items()), len(fields))
    ]
    version = rng.choice([b"WARC/0.17", b"WARC/0.18", b"WARC/1.0", b"WARC/1.1"])
    return eol.join([version, *lines, b"", body]) + eol * rng.randint(1, 3)


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_what_warcio_reads_we_read(tmp_path, codec):
    rng = random.Random(0)
    data = b"".join(COMPRESSORS[codec](odd_record(rng, number)) for number in range(300))
    theirs = [
        (record.rec_headers["WARC-Target-URI"], record.content_stream().read().decode())
        for record in WarcioIterator(io.BytesIO(data))
    ]
    assert len(theirs) == 300 and contents(save(tmp_path, "a", data)) == (theirs, "")


def test_folded_fields_and_headers_split_between_chunks(tmp_path, monkeypatch):
    data = b"".join(wet_records()).replace(b"URI: ", b"URI:\r\n ").replace(b"Type: ", b"Type:\r\n\t") * 9
    for size in (1, 7, 50):
        monkeypatch.setattr(streams, "READ_BYTES", size)
        monkeypatch.setattr(streams, "BULK_BYTES", size + 1)
        assert contents(save(tmp_path, "a", data)) == (PAGES * 9, "")


def test_an_endless_gzip_header_is_left_to_the_reader_of_single_members():
    assert streams._sound_members(b"\x1f\x8b\x08\x08" * (1 << 18), b"\x1f\x8b\x08") is None


def test_tiny_records_make_no_endless_batch():
    record = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 0\r\n\r\n\r\n\r\n"
    stretches = warc.warc_pages(iter([record * (warc.MOST_IN_STRETCH + 5)]), warc.DEFAULT_OPTIONS, warc.Damage(""))
    assert [(each[0].record, len(each)) for each in stretches] == [(0, warc.MOST_IN_STRETCH), (warc.MOST_IN_STRETCH, 5)]


def test_reading_in_bulk_gives_the_pages_and_faults_of_reading_member_by_member(tmp_path, monkeypatch):
    rng = random.Random(0)
    bodies = [b"", b"caf\xe9", "naïve".encode() * 200, b"\r\n\r\nWARC/1.0", *(rng.randbytes(900) for _ in range(3))]
    monkeypatch.setattr(streams, "READ_BYTES", 200)
    monkeypatch.setattr(streams, "READS_KEPT", 500)
    for trial in range(60):
        data = bytearray(b"".join(member("conversion", f"http://a/{n}", rng.choice(bodies)) for n in range(40)))
        for at in rng.choices(range(100, len(data) - 3), k=trial % 3):
            data[at : at + 3] = rng.choice([b"\x1f\x8b\x08", b"abc"])
        path = save(tmp_path, "a.wet.gz", bytes(data[: len(data) - trial % 2 * 30]))
        monkeypatch.setattr(streams, "BULK_BYTES", rng.choice([200, 3000, 1 << 20]))
        in_bulk = contents(path)
        with monkeypatch.context() as plainly:
            plainly.setattr(streams, "_sound_members", lambda *_: None)
            plainly.setattr(warc, "_sound_conversions", lambda _: [])
            assert in_bulk == contents(path) and len(in_bulk[0]) > 30


@pytest.mark.parametrize("store", [bytes, COMPRESSORS["zstd"]])
def test_a_zstd_file_with_a_dictionary(tmp_path, store):
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    dictionary = zstd.train_dict(wet_records() * 30, 1000)
    stored = store(dictionary.dict_content)
    frame = b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored
    data = frame + b"".join(zstd.compress(record, zstd_dict=dictionary) for record in wet_records())
    assert contents(save(tmp_path, "a.warc.zst", data)) == (PAGES, "")
    assert "zstd" in read(save(tmp_path, "a.warc.zst", data[:40]))[1]


def test_a_checksum_that_fails_after_its_pages_were_read_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "HELD_BYTES", 1000)
    data = COMPRESSORS["gzip"](b"".join(wet_records()) * 300)
    with pytest.raises(GarbledInput, match="may be garbled"):
        list(read_pages(save(tmp_path, "a.wet.gz", data[:-8] + bytes(4) + data[-4:])))
    assert "garbled" not in read(save(tmp_path, "a.wet.gz", data[:-50]))[1]
