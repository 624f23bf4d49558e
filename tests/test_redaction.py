"""Nothing made for sharing holds a secret or a contact detail."""

import gzip
import json
import random
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest

from cs336_data import export_run, run
from cs336_data.demo import article
from cs336_data.report.redaction import redacted, redacted_json
from tests.inspection import command

SECRET, EMAIL, PHONE = "|||SECRET|||", "|||EMAIL_ADDRESS|||", "|||PHONE_NUMBER|||"
KEY = "9fQ2xLm7Tz41bVd8Kp0w"
# The address with a gap, what fills the gap, and what is left of that.
PRIVATE = [
    ("https://{}a.example/x", "jo:hunter2@", ""),
    ("https://a.example/?page=2&token={}&q=caf%C3%A9", "hunter2", SECRET),
    ("https://a.example/f?X-Amz-Signature={}&X-Amz-Expires=60", KEY, SECRET),
    ("https://a.example/?key={}", KEY, SECRET),
    ("https://a.example/cb#access_token={}&type=bearer", KEY, SECRET),
    ("https://a.example/cart;jsessionid={}?item=4", KEY, SECRET),
    ("https://a.example/?password={}&x=1", "one%26two", SECRET),
    ("https://a.example/reset-password/{}/", KEY, SECRET),
    ("https://a.example/v/{}", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln", SECRET),
    ("https://a.example/?email={}&x=%20", "jo.bloggs%40mail.example.org", EMAIL),
    ("https://a.example/u/{}/posts", "jo+2020@mail.example.org", EMAIL),
    ("https://a.example/?q=call+{}", "415+555+0182", PHONE),
    ("https://a.example/?from={}", "2001:db8::8a2e:370:7334", "|||IP_ADDRESS|||"),
    ("https://a.example/?phone={}", "4155550182", PHONE),
    ("https://a.example/?to={}", "%2B44%2020%207946%200958", PHONE),
]
HARMLESS = [
    "https://a.example/photos/4155550199/?id=4155550199&page=2#top",
    "https://a.example/@name/caf%C3%A9%2Fx%ff?q=a+b&key=last_name&sid=1234567&code=US&s=long+words+to+look+for",
    "https://a.example/reset/how-to-reset-a-ps4-in-2020?forgot_password=yes&author=jo&keywords=token",
    "https://a.example/commit/3a7a68ff6e109fecafa075afb8f3e9fd?utm_source=news&session=2019-2020",
    "https://a.example/7112fdfd-0123-4567-8901-ba4373aa01bc",
    "100% of x=2+3 \ud800",
    "",
]


@pytest.mark.parametrize(("url", "private", "left"), PRIVATE)
def test_only_the_private_part_of_a_url_goes(url, private, left):
    assert redacted([url.format(private), f"See {url.format(private)} now"]) == [
        url.format(left),
        f"See {url.format(left)} now",
    ]
    (outer,) = redacted([f"https://b.example/?next={quote(url.format(private), safe='')}&n=1"])
    assert outer == f"https://b.example/?next={quote(url.format(left), safe='|')}&n=1"


def test_harmless_urls_and_metadata_stay_exactly():
    assert redacted(HARMLESS) == HARMLESS and redacted([]) == []
    fields = {"id": "4155550199", "docId": "4155550199", "big": 2**127, "version": "8.5.1.2", "key": KEY}
    fields |= {"eos_token": "</s>", "signature": "def f(x)", "date": "2020-01-02T03:04:05Z", "urls": HARMLESS}
    documents = [json.dumps(fields), json.dumps({"inner": json.dumps(fields)}, indent=1), "{}"]
    assert redacted_json(documents) == documents


def test_strings_are_found_anywhere_in_metadata():
    draw = random.Random(0)
    wrappers = [lambda x: [1.5, x], lambda x: {"a": 'say "é"', "b": x}, json.dumps]
    pairs = [(url.format(private), url.format(left)) for url, private, left in PRIVATE]
    pairs += [("Ring\n415-555-0182.", f"Ring\n{PHONE}."), ({"jo@mail.org": 1}, {EMAIL: 1})]
    pairs += [("jo [at] mail [dot] org", EMAIL), (["jo@mail.org"] * 2, [EMAIL] * 2)]
    pairs += [({"phone": 4155550182}, {"phone": PHONE}), ({"Set-Cookie": ["a=b"]}, {"Set-Cookie": [SECRET]})]
    for before, after in pairs * 5:
        for wrap in draw.choices(wrappers[:2], k=draw.randint(1, 3)) + wrappers[draw.randint(2, 3) :]:
            before, after = wrap(before), wrap(after)
        (result,) = redacted_json([json.dumps({"m": before})])
        assert json.loads(result) == {"m": after}


def test_exports_the_report_and_the_submission_hold_nothing_private(tmp_path):
    rows = [
        {"url": url.format(private), "text": article(n), "more": {"raw": [f"At {url.format(private)}"]}}
        for n, (url, private, _) in enumerate(PRIVATE)
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    folder = run(tmp_path / "in.jsonl", tmp_path / "run", workers=1).folder
    summary = json.loads((folder / "summary.json").read_text())
    summary["inputs"][0]["location"] = f"https://jo:hunter2@files.example/in.jsonl?Expires=9&Signature={KEY}"
    (folder / "summary.json").write_text(json.dumps(summary))
    for format in ("jsonl", "parquet"):
        export_run(folder, tmp_path / format, format=format)
    command("submission", folder)

    table = pq.read_table(tmp_path / "parquet/train")
    assert sorted(table["url"].to_pylist()) == sorted(url.format(left) for url, _, left in PRIVATE)
    shared = [str(table.to_pylist()), *(gzip.decompress(f.read_bytes()).decode() for f in tmp_path.glob("jsonl/*/*"))]
    shared += [f.read_text() for f in (folder / "report.html", *(folder / "submission").rglob("*.*"))]
    text = "".join(shared).replace("\\", "")
    assert [private for _, private, _ in PRIVATE if private in text] == []
    assert f"https://files.example/in.jsonl?Expires=9&Signature={SECRET}" in text
