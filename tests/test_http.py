import hashlib
import random
import time

import pytest

from cs336_data.core import http
from cs336_data.core.errors import DataError
from tests.network import loopback_server  # noqa: F401
from tests.server import Reply, Server, redirect

BODY = random.Random(0).randbytes(300_000)
FORBIDDEN = Reply(status=403)


def read(url):
    with http.open_url(url) as file:
        return file.read()


@pytest.mark.parametrize("reply", [Reply(BODY), Reply(b""), Reply(BODY, sized=False), Reply(b"slow", drip=0.01)])
def test_a_stream_gives_the_body(server, reply):
    assert read(server.serve("/a", reply)) == reply.body
    assert server.requests[0][1]["User-Agent"].startswith("cs336-data/")


def test_a_gzip_file_is_not_unpacked_when_the_server_calls_gzip_its_encoding(server):
    assert read(server.serve("/a.gz", Reply(BODY, headers={"Content-Encoding": "gzip"}))) == BODY


def test_a_busy_server_is_asked_again_at_most_once_a_second(server, monkeypatch):
    pauses = []
    real_sleep = time.sleep
    monkeypatch.setattr(http, "PAUSE_SECONDS", 1.0)
    monkeypatch.setattr(time, "sleep", lambda seconds: pauses.append(seconds) if seconds else real_sleep(0))
    url = server.serve("/a", Reply(status=429, headers={"Retry-After": "45"}), *[Reply(status=503)] * 20, BODY)
    assert read(url) == BODY
    assert len(pauses) == 21 and pauses[0] == 45 and all(1 <= pause <= 30 for pause in pauses[1:])


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        (FORBIDDEN, "HTTP 403", 1),
        (Reply(status=404), "HTTP 404", 1),
        (Reply(status=503), "HTTP 503.*tried 4 times", 4),
        (redirect("/a"), "redirects", 11),
        (redirect("file:///a"), "protocol", 1),
        (Reply(BODY, cut_after=0), "tried 5 times", 5),
    ],
)
def test_giving_up_names_the_url_and_is_not_damage(server, monkeypatch, reply, cause, requests):
    monkeypatch.setattr(http, "BUSY_ATTEMPTS", 4)
    url = server.serve("/a", reply)
    with pytest.raises(DataError, match=f"{url}: .*{cause}") as raised:
        read(url)
    assert raised.type is DataError and server.hits("/a") == requests


def test_a_cut_body_is_resumed_however_often_it_is_cut(server):
    assert read(server.serve("/a", Reply(BODY, cut_after=25_000))) == BODY
    assert server.ranges("/a") == [None, *(f"bytes={at}-" for at in range(25_000, len(BODY), 25_000))]


def test_resuming_works_when_the_server_ignores_range_or_is_busy(server):
    assert read(server.serve("/a", Reply(BODY, cut_after=99_999), Reply(status=503), Reply(BODY, ranges=False))) == BODY


def test_a_stalled_server_is_asked_again(server, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3)
    http._client.cache_clear()
    try:
        assert read(server.serve("/a", Reply(b"stalled", delay=5), BODY)) == BODY
    finally:
        http._client.cache_clear()


@pytest.mark.parametrize("later", [BODY[::-1], BODY[:10]], ids=["other bytes", "shorter"])
def test_two_versions_of_a_file_are_never_joined(server, later):
    with pytest.raises(DataError, match="changed on the server"):
        read(server.serve("/a", Reply(BODY, cut_after=1000), later))


def test_seeking(server):
    with http.open_url(server.serve("/a", BODY)) as file:
        for offset, whence, at in [(-8, 2, len(BODY) - 8), (5, 0, 5), (200_000, 1, 200_013), (0, 2, len(BODY))]:
            assert file.seek(offset, whence) == at
            assert file.read(8) == BODY[at : at + 8]


def test_describe_notices_a_change(server):
    url = server.serve("/a", BODY, Reply(BODY, ranges=False), BODY[::-1], b"")
    first, same, changed, empty = (http.describe(url) for _ in range(4))
    assert first == same != changed and (first[0], changed[0], empty[0]) == (len(BODY), len(BODY), 0)


def test_nobody_listening(server):
    with Server() as gone:
        pass
    with pytest.raises(DataError, match=f"{gone.url}.*refused"):
        http.describe(gone.url)


def interrupted_download(server, destination, body=BODY, **options):
    url = server.serve("/a", Reply(body, cut_after=1000, **options), FORBIDDEN)
    with pytest.raises(DataError, match="403"):
        http.download(url, destination)
    (part,) = destination.parent.iterdir()
    assert part.suffix == ".part" and part.stat().st_size == 1000
    return part


def test_a_later_download_goes_on_from_the_part(server, tmp_path):
    interrupted_download(server, tmp_path / "a")
    http.download(server.serve("/a", BODY), tmp_path / "a")
    assert server.ranges("/a")[-1] == "bytes=1000-"
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [BODY]


@pytest.mark.parametrize("headers", [{}, {"ETag": None}])
def test_a_part_of_another_version_is_dropped(server, tmp_path, headers):
    interrupted_download(server, tmp_path / "a", BODY[::-1], headers=headers)
    http.download(server.serve("/a", Reply(BODY, headers=headers)), tmp_path / "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [BODY]


def test_the_hash_that_the_hub_states_is_checked(server, tmp_path):
    interrupted_download(server, tmp_path / "a").write_bytes(b"spoilt")
    stated = {"X-Linked-ETag": f'"{hashlib.sha256(BODY).hexdigest()}"'}
    url = server.serve("/a", redirect(server.serve("/store", BODY), **stated))
    http.download(url, tmp_path / "a")
    server.serve("/store", BODY[::-1])
    with pytest.raises(DataError, match="sha256"):
        http.download(url, tmp_path / "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [BODY]
