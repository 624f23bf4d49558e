import re
from pathlib import Path

import numpy as np
import pytest
from publicsuffixlist import PSLFILE

from cs336_data.core.errors import DataError, UsageError
from cs336_data.steps.bad_words import BadWords
from cs336_data.steps.base.page import Pages
from cs336_data.steps.url import UrlLists
from cs336_data.text import Texts
from cs336_data.urls import canonical, domain_of, host_of


@pytest.mark.parametrize(
    ("url", "host", "domain"),
    [
        ("https://news.bbc.co.uk/a?b=c@d.com", "news.bbc.co.uk", "bbc.co.uk"),
        ("HTTP://me:pw@WWW.Python.ORG.:8080/", "www.python.org", "python.org"),
        ("http://www.a.example", "www.a.example", "a.example"),
        ("b.example/x", "b.example", "b.example"),
        ("https://one.blogspot.com/", "one.blogspot.com", "one.blogspot.com"),
        ("http://192.0.2.7:81/", "192.0.2.7", "192.0.2.7"),
        ("http://[2001:DB8::1]:81/", "[2001:db8::1]", "[2001:db8::1]"),
        ("http://www.BÜCHER.de/", "www.xn--bcher-kva.de", "xn--bcher-kva.de"),
        ("http://straße.de/", "xn--strae-oqa.de", "xn--strae-oqa.de"),
        ("http://www.пример.рф/", "www.xn--e1afmkfd.xn--p1ai", "xn--e1afmkfd.xn--p1ai"),
        ("http://localhost/", "localhost", "localhost"),
        ("file:///a/b", "", ""),
        ("", "", ""),
    ],
)
def test_host_and_domain(url, host, domain):
    assert (host_of(url), domain_of(url)) == (host, domain)


def test_the_short_cut_to_a_domain_agrees_with_the_list_under_each_of_its_rules():
    rules = re.findall(r"(?m)^[!*.]*([^/\s]+)$", Path(PSLFILE).read_text(encoding="utf-8"))
    hosts = [host_of(prefix + rule) for rule in rules[::3] for prefix in ("", "a.", "www.a-1.")]
    assert len(hosts) > 9000 and [domain_of(f"http://{host}/") for host in hosts] == list(map(domain_of, hosts))


def test_spellings_of_one_page_share_a_key():
    spellings = [
        "http://a.example",
        "HTTPS://A.example.:443/",
        "http://a.example:80/?utm_source=x#top",
        "http://a.example/?",
    ]
    assert len({canonical(url) for url in spellings}) == 1
    assert canonical("") == ""


def test_different_pages_keep_different_keys():
    tails = ["/", "/a", "/A", "/a/", "/a?p=1", "/a?p=2", "/#!/a", "/#/b", ":8080/", "/a%2Fb", "/a/b"]
    others = ["http://www.a.example/", "ftp://a.example/", "urn:uuid:1", "urn:uuid:2", "file:///a", "/a", "Ann", "ann"]
    urls = [f"http://a.example{tail}" for tail in tails] + others + ["mailto:a@b.example", "mailto:c@b.example"]
    assert len({canonical(url) for url in urls}) == len(urls)


def kept(step, *, urls=None, texts=None):
    items = urls or texts
    pages = Pages(Texts.of(items), np.array(items, object), *np.full((2, len(items)), "", object))
    values = step.pinned().measure(pages).values
    dropped = np.any([rule.breaks(values) for rule in step.rules()], axis=0)
    return [item for item, drop in zip(items, dropped, strict=True) if not drop]


def test_a_domain_covers_subdomains_and_a_url_covers_what_is_under_it():
    stay = ["http://nota.example/", "http://a.example.org/", "http://b.example/forums", "http://b.example/", ""]
    go = ["http://a.example", "https://X.Y.A.example:8/z", "http://b.example/forum", "http://www.b.example/Forum/1?x"]
    assert kept(UrlLists(block=["a.example", "https://b.example/forum/"]), urls=stay + go) == stay


def test_an_allow_list_keeps_only_its_sites_and_blocking_wins():
    urls = ["http://a.example/1", "http://ads.a.example/", "http://b.example/", ""]
    assert kept(UrlLists(allow=["a.example"], block=["ads.a.example"]), urls=urls) == urls[:1]
    assert kept(UrlLists(), urls=urls) == urls


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_people_save_it(tmp_path, encoding):
    lines = ["a.example", "# note", "", "  B.Example  # why", "https://c.example/", "*.d.example", ".e.example."]
    lines += [
        "0.0.0.0\tf.example g.example",
        "::1 localhost",
        "! note",
        "||h.example^",
        "http://*.i.example/*",
        "ü.example",
    ]
    path = tmp_path / "list.txt"
    path.write_bytes("\r\n".join(lines).encode(encoding))
    urls = [f"http://www.{name}.example/page" for name in "abcdefghiüz"]
    assert kept(UrlLists(block_files=[str(path)]), urls=urls) == urls[-1:]


def test_a_bad_missing_or_changed_list_is_named(tmp_path):
    path = tmp_path / "list.txt"
    step = UrlLists(block_files=[str(path)])
    with pytest.raises(UsageError, match="list.txt: no such file"):
        step.pinned()
    path.write_text("a.example\n")
    pinned = step.pinned()
    path.write_text("a.example\nnot a domain\n")
    with pytest.raises(UsageError, match="list.txt, line 2"):
        step.pinned()
    with pytest.raises(DataError, match="pins sha256"):
        pinned.pinned()


def test_bad_words_are_whole_words_and_phrases_in_any_case(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeffDarn \r\n# heck\r\n\r\nrotten  egg\r\nÜbel\r\nc++\r\n笨蛋\r\n".encode())
    stay = ["Darning socks.", "A rotten plank, an egg.", "Rotten. Egg.", "What the heck", "Plan c", "rotten", ""]
    go = ["DARN!", '"darn"', "a Rotten\nEGG.", "so übel", "I like C++.", "你是笨蛋吗", "drat-free"]
    assert kept(BadWords(words=["drat"], files=[str(path)]), texts=stay + go) == stay
    assert kept(BadWords(words=["drat"], max_bad_words=1), texts=["drat", "drat, drat"]) == ["drat"]
    assert kept(BadWords(), texts=go) == go
