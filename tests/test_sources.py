import gzip
import json
import os
import zipfile
from pathlib import Path

import fsspec
import pytest

from cs336_data.core import http
from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.formats import Page, decoding, find_sources, read_pages, read_text
from cs336_data.formats.sources import short_names
from tests.inputs import COMPRESSORS, PAGES, contents, member, read, save, wet_members
from tests.server import Reply, Server
from tests.test_tables import ROWS, parquet

WET = b"".join(wet_members())
SUMMARY = json.dumps({"format_version": 1, "versions": {"cs336-data": "0.1.0"}, "files": {"documents": 1}}).encode()
RUN_ROW = {"id": 1, "url": "http://a.example/", "text": "kept", "metadata": '{"year":2020}'}


def names(folder, *patterns, **options):
    sources = find_sources([folder / pattern for pattern in patterns], **options)
    return [str(Path(source.location).relative_to(folder)) for source in sources]


def test_folders_and_globs_leave_out_what_is_not_input(tmp_path):
    for name in ("b.txt", "x/a.txt", "y/a.txt", ".hidden", ".git/c", "c.gz.part", "out/train.bin", "wet.paths"):
        save(tmp_path, name, b"same")
    for pattern in (".", "*", "**", "**/*.txt"):
        assert names(tmp_path, pattern, skip=tmp_path / "out") == ["b.txt", "x/a.txt", "y/a.txt"]
    assert names(tmp_path, ".hidden") == [".hidden"]
    assert names(tmp_path, "out/*.bin", skip=tmp_path / "out") == ["out/train.bin"]
    with pytest.raises(UsageError, match="cannot also be an input"):
        names(tmp_path, "out", skip=tmp_path / "out")


def test_each_real_file_comes_once_in_any_order_of_arguments(tmp_path):
    save(tmp_path, "d/a [1].txt", b"one")
    (tmp_path / "d/link.txt").symlink_to("a [1].txt")
    (tmp_path / "d/hard.txt").hardlink_to(tmp_path / "d/a [1].txt")
    (tmp_path / "d/loop").symlink_to(tmp_path / "d")
    patterns = ["d/link.txt", "d/*.txt", "d", "d/loop/../d/a [1].txt"]
    assert names(tmp_path, *patterns) == names(tmp_path, *reversed(patterns)) == ["d/a [1].txt"]


def test_fingerprints_follow_content_and_stamps_follow_change(tmp_path):
    data = bytes(100_000)
    path = save(tmp_path, "a", data)
    (before,) = find_sources([path])
    save(tmp_path, "b", data)
    save(tmp_path, "c", data + b"x")
    assert len({source.fingerprint for source in find_sources([tmp_path])}) == 3
    assert find_sources([tmp_path / "b"])[0].fingerprint == before.fingerprint
    assert find_sources([path]) == [before] and before.size == len(data)
    save(tmp_path, "a", data[:50_000] + b"x" + data[50_001:])
    os.utime(path, (1, 1))
    assert find_sources([path])[0].stamp != before.stamp


@pytest.mark.parametrize("pattern", ["missing.wet", "*.wet", "empty", "x" * 5000])
def test_a_pattern_that_matches_nothing_is_named(tmp_path, pattern):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match="no input file matches") as caught:
        find_sources([save(tmp_path, "a.txt", b"a"), tmp_path / pattern])
    assert pattern in str(caught.value)


def test_pipes_broken_links_and_unknown_protocols_are_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("gone")
    for pattern, cause in [(tmp_path / "pipe", "not a pipe"), (tmp_path, "link: No such file"), ("nope://a", "nope")]:
        with pytest.raises(DataError, match=cause):
            find_sources([pattern])


def test_an_earlier_run_gives_its_documents(tmp_path):
    save(tmp_path, "summary.json", SUMMARY)
    save(tmp_path, "ledger/0.parquet", parquet(ROWS))
    path = save(tmp_path, "documents/0.parquet", parquet([RUN_ROW]))
    assert names(tmp_path, ".") == ["documents/0.parquet"]
    assert read(path, text_field="body") == ([Page(0, "http://a.example/", b"kept", "", '{"year":2020}')], "")


def test_a_list_of_common_crawl_files_costs_no_requests(tmp_path):
    with Server() as server:
        url = server.serve("/crawl-data/a.wet.gz", WET)
        listing = f"\ufeff# a sample\r\ncrawl-data/b.wet.gz \r\n\r\n{url}\r\n{url}\r\n".encode()
        sources = find_sources([save(tmp_path, "wet.paths.gz", gzip.compress(listing))])
        assert [source.location for source in sources] == [url, "https://data.commoncrawl.org/crawl-data/b.wet.gz"]
        assert not server.requests
    with pytest.raises(UsageError, match="line 1 is neither"):
        find_sources([save(tmp_path, "wet.paths", b"<html>Not found</html>")])


def test_fsspec_urls(tmp_path):
    memory, root = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    files = {"in/a.wet.gz": WET, "in/deep/b.parquet": parquet(ROWS), "in/.git/c": b"c"}
    files |= {"run/summary.json": SUMMARY, "run/documents/0.parquet": parquet([RUN_ROW])}
    memory.pipe({f"{root}/{name}": data for name, data in files.items()})
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.wet.gz", WET)
    patterns = {
        f"memory://{root}/in": 2,
        f"memory://{root}/in/*.gz": 1,
        f"memory://{root}/in/deep/b.parquet": 1,
        f"zip://*.gz::{tmp_path}/all.zip": 1,
        f"file://{save(tmp_path, 'a.wet.gz', WET)}": 1,
    }
    for pattern, count in patterns.items():
        assert [contents(source.location) for source in find_sources([pattern])] == [(PAGES, "")] * count
    assert [contents(s.location)[0] for s in find_sources([f"memory://{root}/run"])] == [[(RUN_ROW["url"], "kept")]]
    memory.rm(root, recursive=True)


@pytest.mark.parametrize("data", [WET, parquet(ROWS)], ids=["wet", "parquet"])
def test_a_cut_connection_is_resumed_and_a_lost_one_is_not_damage(monkeypatch, data):
    monkeypatch.setattr(http, "PAUSE_SECONDS", 0)
    with Server() as server:
        (source,) = find_sources([server.serve("/a?key=1", data)])
        assert source.size == len(data)
        server.serve("/a?key=1", Reply(data, cut_after=300), data)
        assert contents(source.location) == (PAGES, "")
        server.serve("/a?key=1", Reply(data, cut_after=300), Reply(status=403))
        with pytest.raises(DataError, match="403") as caught:
            list(read_pages(source.location))
        assert not isinstance(caught.value, DamagedInput)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_files_as_people_save_them(tmp_path, encoding, ending):
    path = save(tmp_path, "notes", f"{{Café}}{ending}{ending}naïve".encode(encoding))
    assert read_text(path) == "{Café}\n\nnaïve"
    assert contents(path) == ([("", "{Café}\n\nnaïve")], "")


def test_a_text_page_loses_only_invisible_space(tmp_path):
    assert contents(save(tmp_path, "a.txt", b"\n  one \n\t\n\n  two\n \n")) == ([("", "  one\n\n\n  two")], "")


@pytest.mark.parametrize(("encoding", "cause"), [("cp1252", "line 2 is not UTF-8"), ("utf-16-le", "UTF-16 without")])
def test_text_in_an_unmarked_encoding_is_refused(tmp_path, encoding, cause):
    path = save(tmp_path, "a.txt", "one\ncafé noir".encode(encoding))
    assert cause in read(path)[1]
    with pytest.raises(UsageError, match=cause):
        read_text(path)


def test_read_text_takes_an_empty_file_and_names_a_missing_one(tmp_path):
    assert read_text(save(tmp_path, "empty", b"")) == ""
    with pytest.raises(UsageError, match="gone: No such file"):
        read_text(tmp_path / "gone")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", b"url,text\nu,words\n", "CSV"),
        ("a.json", b'[\n {"text": "a"}\n]', "JSON array"),
        ("a.pdf", b"%PDF-1.7\n", "binary"),
        ("train.bin", b"\x0b\x00\x50\xc4" * 50, "binary"),
        ("a.txt.gz", gzip.compress(b"some words " * 100)[:-12], "cut short"),
    ],
    ids=range(5),
)
def test_other_files_are_not_mistaken_for_a_page(tmp_path, name, data, cause):
    pages, damage = read(save(tmp_path, name, data))
    assert not pages and cause in damage


@pytest.mark.parametrize("name", ["a.HTML", "a.html.gz", "index", "a.txt"])
def test_an_html_file_is_one_page(tmp_path, name):
    data = "<!-- saved --><!doctype html>\r\n<p>Café</p>\r\n".encode("utf-16")
    assert contents(save(tmp_path, name, gzip.compress(data) if name.endswith("gz") else data)) == ([("", "Café")], "")


def test_a_listed_file_outside_common_crawl_is_seen_to_change(tmp_path):
    with Server() as server:
        listing = save(tmp_path, "a.paths", server.serve("/a.txt", b"one").encode())
        (before,) = find_sources([listing])
        server.serve("/a.txt", b"another")
        assert find_sources([listing])[0].stamp != before.stamp


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_only_our_own_runs_are_taken_for_runs(tmp_path, scheme):
    files = {"theirs/summary.json": b'{"format_version": 1, "versions": 2}', "theirs/a.txt": b"a"}
    files |= {"ours/summary.json": SUMMARY, "ours/documents/0.parquet": parquet([RUN_ROW]), "ours/train.bin": b"ab"}
    files |= {"unfinished/.cs336-data/lock": b"", "unfinished/work/a": b"a"}
    for name, data in files.items():
        save(tmp_path, name, data)

    def found(folder):
        return [source.location.partition(f"{tmp_path}/")[2] for source in find_sources(f"{scheme}{tmp_path}/{folder}")]

    assert found("") == found("theirs") == found("th*") == ["theirs/a.txt", "theirs/summary.json"]
    assert found("ours") == found("o*") == ["ours/documents/0.parquet"]
    (tmp_path / "ours/documents/0.parquet").unlink()
    with pytest.raises(DataError, match="0 files where the run wrote 1"):
        found("ours")


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_an_empty_file_has_no_pages_and_no_damage(tmp_path, codec):
    nothing = [b"", b" \r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"[]\n", parquet({}), parquet({"text": []})]
    for data in [*nothing, gzip.decompress(member("warcinfo", "", b"a: b"))]:
        for suffix in ("jsonl", "jsonl.gz", "wet", "warc.zst", "txt", "html", "parquet", "csv", ""):
            assert read(save(tmp_path, f"a.{suffix}", COMPRESSORS[codec](data))) == ([], ""), (data, suffix)


def test_a_large_text_file_is_one_whole_page(tmp_path):
    text = ("word " * 199 + "café\n") * 17_000 + "end"
    assert contents(save(tmp_path, "a.txt", text.encode())) == ([("", text)], "")


@pytest.mark.parametrize("mark", ["<|endoftext|>", "\r\n<|endoftext|>\r\n", "<|endoftext|>\n<|endoftext|>"])
def test_the_limit_is_on_each_document_of_a_text_file(tmp_path, monkeypatch, mark):
    monkeypatch.setattr(decoding, "MAX_TEXT_BYTES", 5000)
    stories = [f"Story {number}." + "\nOn it goes." * 4 * number for number in range(100)]
    pages = [("", story) for story in stories]
    assert contents(save(tmp_path, "a.txt", mark.join(["", *stories, ""]).encode())) == (pages, "")
    found, damage = contents(save(tmp_path, "a.txt", mark.join([*stories[:9], "a" * 5001, *stories[9:]]).encode()))
    assert found == pages and "a document holds more than" in damage
    data = gzip.compress(mark.join(stories).encode())
    found, damage = contents(save(tmp_path, "a.txt.gz", data[: len(data) // 2]))
    assert found and found == pages[: len(found)] and "cut short" in damage


def test_short_names_tell_files_apart():
    assert short_names(["/d/a/test.txt", "/d/b/test.txt", "/d/b/c.txt"]) == ["a/test.txt", "b/test.txt", "c.txt"]
