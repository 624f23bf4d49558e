import gzip
import json
import socket
import subprocess
import sys
import time
from dataclasses import asdict

import pytest

from cs336_data.cli.verbs.fetch_pages import command
from cs336_data.core.errors import UsageError
from cs336_data.formats import read_pages, read_records
from cs336_data.web.addresses import is_public
from cs336_data.web.fetch import FetchOptions, fetch_pages, log_path
from tests.network import exit_status, loopback_server  # noqa: F401
from tests.server import Reply, Server, redirect

HTML = "<html><body><p>Un café, please.</p></body></html>".encode()
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "pages.warc.gz"


def listed(out, urls):
    out.with_name("urls.txt").write_text("\n".join(urls))
    return out.with_name("urls.txt")


def fetch(out, urls, *, count=None, seed=0, allow_networks=("127.0.0.1/32",), **options):
    """Each URL's outcome."""
    options = FetchOptions(allow_networks=allow_networks, **options)
    fetch_pages(listed(out, urls), out, count=count, seed=seed, options=options)
    return {entry["url"]: entry["outcome"] for entry in map(json.loads, log_path(out).read_text().splitlines())}


def saved(out):
    return sorted(record.url for record in read_records(str(out)))


def test_pages_are_saved_so_that_they_read_back(server, out):
    chunked = b"%x\r\n%b\r\n0\r\n\r\n" % (len(HTML), HTML)
    latin = {"Content-Type": "text/html; charset=iso-8859-1", "Set-Cookie": "secret=1"}
    urls = [
        server.serve("/plain", HTML),
        server.serve("/gzip", Reply(gzip.compress(HTML), headers=GZIP)),
        server.serve("/chunked", Reply(chunked, sized=False, headers={"Transfer-Encoding": "chunked"})),
        server.serve("/latin", Reply(HTML.decode().encode("latin-1"), headers=latin)),
    ]
    moved = server.serve("/moved", redirect("/here"))
    here = server.serve("/here", HTML)
    assert set(fetch(out, [*urls, moved]).values()) == {"fetched"}
    assert {page.url: page.text.decode() for page in read_pages(str(out))} == dict.fromkeys(
        [*urls, here], "Un café, please."
    )
    assert b"secret" not in gzip.decompress(out.read_bytes())


def test_each_bad_server_costs_one_page(server, out):
    replies = [
        ("fetched", Reply(HTML)),
        ("HTTP 404", Reply(status=404)),
        ("HTTP 503", Reply(status=503)),
        ("not HTML", Reply(b"%PDF-", headers={"Content-Type": "application/pdf"})),
        ("connection failed", Reply(HTML, cut_after=9)),
        ("too large", Reply(b"a" * 100_001, sized=False)),
        ("too large", Reply(gzip.compress(bytes(20_000_000)), headers=GZIP)),
        ("undecodable", Reply(HTML, headers=GZIP)),
        ("undecodable", Reply(gzip.compress(HTML)[:-20], headers=GZIP)),
        ("invalid URL", redirect("file:///a")),
    ]
    expected = {server.serve(f"/{number}", reply): outcome for number, (outcome, reply) in enumerate(replies)}
    expected[server.serve("/loop", redirect("/loop"))] = "redirect loop"
    expected |= dict.fromkeys(
        ["not a url", "http://", "mailto:a", "http://127.0.0.1:99999/", "http://[a"], "invalid URL"
    )
    assert fetch(out, expected, max_bytes=100_000) == expected
    assert saved(out) == [f"{server.url}/0"]


def test_the_time_out_bounds_stalls_and_drips(server, out):
    replies = [Reply(HTML, delay=30), Reply(HTML * 20, drip=0.03), Reply(HTML, drip=0.2, drip_headers=True)]
    urls = [server.serve(f"/{number}", reply) for number, reply in enumerate(replies)]
    assert fetch(out, urls, timeout=0.5, per_host=3, robots=False) == dict.fromkeys(urls, "timed out")
    assert not out.exists()


def test_a_host_is_not_crowded_even_through_redirects(server, out):
    with Server() as other:
        pages = [server.serve(f"/{number}", Reply(HTML, delay=0.1)) for number in range(8)]
        hops = [other.serve(f"/{number}", redirect(url)) for number, url in enumerate(pages[:4])]
        hops = [url.replace("127.0.0.1", "localhost") for url in hops]
        assert list(fetch(out, hops + pages[4:], allow_private=True, per_host=2).values()) == ["fetched"] * 8
    assert server.most_waiting == 2


def test_robots_rules_are_read_once_and_cover_redirects(server, out):
    server.serve(
        "/robots.txt", b"\xef\xbb\xbfUser-agent: *\nDisallow: /\n\nUser-agent: cs336-data\nDisallow: /*.secret$\n"
    )
    urls = [server.serve("/a", HTML), server.serve("/b.secret", HTML), server.serve("/c", redirect("/b.secret"))]
    assert fetch(out, urls) == dict(zip(urls, ["fetched", "robots.txt forbids", "robots.txt forbids"], strict=True))
    assert (server.hits("/robots.txt"), server.hits("/b.secret")) == (1, 0)
    assert set(fetch(out, urls, robots=False).values()) == {"fetched"}


@pytest.mark.parametrize(("status", "outcome"), [(403, "fetched"), (429, "HTTP 429"), (500, "HTTP 500")])
def test_robots_rules_that_cannot_be_read(server, out, status, outcome):
    server.serve("/robots.txt", Reply(status=status))
    assert list(fetch(out, [server.serve("/a", HTML)]).values()) == [outcome]
    assert server.hits("/a") == (outcome == "fetched")


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "192.0.0.200"],
        *["224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fc00::1", "fec0::1", "ff0e::1", "::7f00:1"],
        *["::ffff:10.0.0.1", "::ffff:100.64.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"],
    ],
)
def test_private_addresses(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.mark.parametrize("robots", [True, False])
def test_a_private_host_is_never_connected_to_however_it_is_spelled(server, out, robots):
    hosts = ["127.0.0.1", "localhost", "LOCALHOST", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]
    urls = [server.serve("/a", HTML).replace("127.0.0.1", host) for host in hosts]
    assert fetch(out, urls, allow_networks=(), robots=robots) == dict.fromkeys(urls, "private address")
    assert server.connections == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize("path", ["/a", "/robots.txt"])
def test_a_redirect_cannot_lead_to_a_private_host(server, out, path):
    with Server("127.0.0.2") as private:
        server.serve(path, redirect(private.serve("/a", HTML)))
        assert list(fetch(out, [f"{server.url}/a"]).values()) == ["private address"]
    assert (server.hits(path), private.connections) == (1, 0)


def test_the_address_that_was_checked_is_the_one_used(server, out, monkeypatch):
    real, lookups = socket.getaddrinfo, []

    def resolve(host, *rest, **options):
        lookups.append(host)
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    url = server.serve("/a", HTML).replace("127.0.0.1", "pages.localhost")
    assert fetch(out, [url], robots=False) == {url: "fetched"}
    assert [host for host in lookups if host != "127.0.0.1"] == ["pages.localhost"]
    assert server.requests[0][1]["Host"] == f"pages.localhost:{server.server_port}"


def test_a_second_call_adds_and_retries_but_repeats_nothing(server, out):
    urls = [server.serve(f"/{number}", HTML) for number in range(20)]
    assert len(fetch(out, urls, count=5)) == len(saved(out)) == 5
    urls += [server.serve("/busy", Reply(status=503), HTML), f"{server.url}/gone"]
    for _ in range(3):
        fetch(out, urls)
    assert saved(out) == sorted(urls[:-1])
    assert [server.hits(url.removeprefix(server.url)) for url in urls] == [1] * 20 + [2, 1]
    with pytest.raises(UsageError, match="different or larger sample"):
        fetch(out, urls, count=5, seed=1)


def test_a_killed_fetch_resumes(server, out):
    urls = [server.serve(f"/{number}", HTML) for number in range(10)]
    last = [*fetch(out.with_name("order.warc.gz"), urls, concurrency=1)][-1].removeprefix(server.url)
    server.requests.clear()
    server.serve(last, Reply(HTML, delay=600), HTML)
    arguments = ["fetch-pages", listed(out, urls), "--out", out, "--allow-private", "--concurrency", "1"]
    process = subprocess.Popen([sys.executable, "-m", "cs336_data", *arguments])
    while not server.hits(last) and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert not out.exists()
    for torn in (log_path(out), out.with_name(f".{out.name}.part")):
        torn.write_bytes(torn.read_bytes() + torn.read_bytes()[:30])
    assert exit_status(*arguments) == 0
    assert saved(out) == sorted(urls) and len(server.requests) == 10 + 1 + 2 * 1


def test_the_command_refuses_private_hosts_and_other_files(server, out, capsys):
    arguments = ["fetch-pages", listed(out, [server.serve("/a", HTML)]), "--out", out, "--json"]
    assert exit_status(*arguments) == 1
    assert json.loads(capsys.readouterr().out)["outcomes"] == {"private address": 1}
    out.write_bytes(b"mine")
    assert exit_status(*arguments, "--allow-private") == 2
    assert out.read_bytes() == b"mine" and server.connections == 0


def test_the_command_has_the_librarys_defaults():
    given = command.make_context("fetch-pages", ["urls.txt", "--out", "a.warc.gz"]).params
    assert asdict(FetchOptions()).items() <= given.items()
