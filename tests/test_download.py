import gzip
import json
import random
import signal
import subprocess
import sys
import time
import tracemalloc

import pytest

from cs336_data.core.errors import DataError
from cs336_data.core.locks import exclusive
from cs336_data.formats import find_sources
from cs336_data.web.common_crawl import choose_files, download_files
from cs336_data.web.lists import read_list, sample
from tests.network import exit_status, loopback_server  # noqa: F401
from tests.server import Reply

CRAWL = "CC-MAIN-2025-18"
PATHS = [f"crawl-data/{CRAWL}/segments/{number % 3}/wet/{number:02}.warc.wet.gz" for number in range(30)]
BODY = gzip.compress(random.Random(0).randbytes(5000)) * 2


@pytest.fixture
def urls(server):
    server.serve(f"/crawl-data/{CRAWL}/wet.paths.gz", gzip.compress("\n".join(PATHS).encode()))
    return [server.serve(f"/{path}", BODY) for path in PATHS]


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_sample_depends_only_on_the_seed_and_grows_by_adding():
    entries = [b"%d" % number for number in range(2000)]
    small = sample(entries, 50, seed=1)
    assert small == sample(entries[::-1] * 2, 50, seed=1) == sample(entries, 500, seed=1)[:50]
    assert len(set(small)) == 50 and len(set(small) & set(sample(entries, 50, seed=2))) < 10
    assert 400 < sum(int(entry) < 1000 for entry in sample(entries, 1000)) < 600
    assert len(sample(entries * 2, None)) == len(sample(entries, 9999)) == 2000


def test_a_long_list_is_not_held_in_memory(tmp_path):
    (tmp_path / "urls").write_bytes(b"".join(b"http://a.example/%0300d\n" % number for number in range(50_000)))
    tracemalloc.start()
    try:
        assert len(sample(read_list(str(tmp_path / "urls")), 10)) == 10
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "urls").stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "content",
    [
        "a/é\nb/c".encode(),
        "\ufeff# notes\r\n\r\n  a/é\t\r\nb/c\r\n".encode(),
        "a/é\rb/c\r".encode("utf-16"),
        gzip.compress("a/é\nb/c\n".encode(), mtime=0),
    ],
)
def test_lists_as_people_save_them(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert list(read_list(str(tmp_path / "list"))) == ["a/é".encode(), b"b/c"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "no files"),
        (b"<html> <p>Slow down</p>", "neither"),
        (b"a/..", "neither"),
        ("a/b".encode("utf-16-le"), "UTF-16"),
        (gzip.compress(b"a/b\n" * 99)[:-4], "cut short"),
        (b"a" * (2 << 20), "a line is over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_lists_are_named(server, tmp_path, content, cause):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(DataError, match=f"list: .*{cause}"):
        choose_files([str(tmp_path / "list")], base_url=server.url)


def test_a_sample_is_downloaded_once_and_can_be_enlarged(server, urls, tmp_path, capsys):
    def download(files):
        assert (
            exit_status("download", CRAWL, "--files", files, "--out", tmp_path, "--base-url", server.url, "--json") == 0
        )
        return json.loads(capsys.readouterr().out)

    first, second = download(3), download(8)
    assert sorted(second["present"]) == sorted(first["downloaded"]) and len(second["downloaded"]) == 5
    assert visible(tmp_path) == {url.rpartition("/")[2]: BODY for url in second["urls"]}
    assert len(server.requests) == 2 + 8 and len(find_sources([tmp_path])) == 8


def test_a_list_of_the_sample_is_input_for_a_run(server, urls, tmp_path):
    listing = tmp_path / "sample.paths"
    assert exit_status("download", CRAWL.lower(), "--files", 4, "--list", listing, "--base-url", server.url) == 0
    assert len(server.requests) == 1
    chosen = [source.location for source in find_sources([listing])]
    assert (
        chosen == choose_files(PATHS, files=4, base_url=server.url) == choose_files([str(listing)], base_url=server.url)
    )
    assert exit_status("download", listing, "--files", 1, "--list", listing, "--base-url", server.url) == 2


@pytest.mark.parametrize("arguments", [[CRAWL], ["CC-MAIN-25"], [CRAWL, "--files", 1, "--connections", 11]])
def test_bad_usage_asks_the_server_nothing(server, tmp_path, arguments):
    assert exit_status("download", *arguments, "--out", tmp_path, "--base-url", server.url) == 2
    assert not server.requests


def test_bad_answers_cost_only_their_own_file(server, tmp_path, capsys):
    flipped = BODY[:99] + bytes([BODY[99] ^ 1]) + BODY[100:]
    good = {"busy": [Reply(status=503)] * 9 + [BODY], "cut": [Reply(BODY, cut_after=3000)]}
    bad = {
        "403": [Reply(status=403)],
        "404": [Reply(status=404)],
        "corrupt": [flipped],
        "html": [b"<html>"],
        "empty": [b""],
        "quietly-cut": [Reply(BODY, cut_after=7000, sized=False)],
    }
    urls = [server.serve(f"/{name}.gz", *replies) for name, replies in (good | bad).items()]
    assert exit_status("download", *urls, "--out", tmp_path) == 1
    assert visible(tmp_path) == {"busy.gz": BODY, "cut.gz": BODY} and not list(tmp_path.glob("*.part"))
    printed = capsys.readouterr().err
    assert all(f"/{name}.gz: " in printed and server.hits(f"/{name}.gz") == 1 for name in bad)


def test_a_server_that_refuses_everything_is_left_alone(server, tmp_path):
    urls = [server.serve(f"/{number}.gz", Reply(status=403, delay=0.01)) for number in range(200)]
    result = download_files(urls, tmp_path, connections=1)
    assert len(result.failed) == len(server.requests) == 200 - result.not_tried < 100


def test_connections_are_limited(server, tmp_path):
    urls = [server.serve(f"/{number}.gz", Reply(BODY, delay=0.1)) for number in range(9)]
    assert len(download_files(urls, tmp_path, connections=3).downloaded) == 9
    assert 2 <= server.most_waiting <= server.connections <= 3


def test_files_already_in_the_folder_are_checked(server, tmp_path):
    other = gzip.compress(b"mine")
    urls = [server.serve(f"/{name}.gz", BODY) for name in ("whole", "cut", "other")]
    for name, content in {"whole": BODY, "cut": BODY[:-9], "other": other}.items():
        (tmp_path / f"{name}.gz").write_bytes(content)
    result = download_files(urls, tmp_path)
    assert result.present == [tmp_path / "whole.gz"] and all("move it away" in each for each in result.failed)
    assert visible(tmp_path) == {"whole.gz": BODY, "cut.gz": BODY[:-9], "other.gz": other}
    (ours := tmp_path / "cut.gz").unlink()
    for _ in range(2):
        assert download_files(urls, tmp_path).downloaded == [ours] and ours.read_bytes() == BODY
        ours.write_bytes(BODY[:-9])


def test_files_of_one_name_are_kept_apart_as_a_sample_grows(server, tmp_path):
    bodies = [gzip.compress(b"file %d" % number) for number in range(4)]
    urls = [server.serve(f"/{number}/data.warc.wet.gz", body) for number, body in enumerate(bodies)]
    for chosen, new in [(urls[:1], 1), (urls[1:2], 1), (urls, 2), (urls[2:3], 0), (urls[::-1], 0)]:
        result = download_files(chosen, tmp_path)
        assert (len(result.downloaded), len(result.present), result.failed) == (new, len(chosen) - new, [])
    assert sorted(path.read_bytes() for path in tmp_path.rglob("data.warc.wet.gz")) == sorted(bodies)


def test_clashes_are_refused(server, tmp_path):
    with exclusive(tmp_path / ".download.lock", tmp_path), pytest.raises(DataError, match="another cs336-data"):
        download_files([f"{server.url}/a.gz"], tmp_path)


def test_ctrl_c_does_not_wait_for_the_server_and_the_download_resumes(server, tmp_path):
    body = BODY * 30
    url = server.serve("/a.gz", Reply(body, cut_after=200_000), Reply(body, delay=600), body)
    process = subprocess.Popen(
        [sys.executable, "-m", "cs336_data", "download", url, "--out", tmp_path],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while server.hits("/a.gz") < 2 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) != 0 and not visible(tmp_path)
    download_files([url], tmp_path)
    assert visible(tmp_path) == {"a.gz": body} and int(server.ranges("/a.gz")[-1][6:-1]) > 100_000
