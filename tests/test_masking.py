import random

import numpy as np
import pytest

from cs336_data import pii
from cs336_data.steps.base.page import Pages
from cs336_data.steps.pii import Pii
from cs336_data.text import Texts

EMAIL, IP, PHONE = (pii.SENTINELS[kind] for kind in pii.KINDS)
EMAILS = ["a@b.com", "first.last+tag@mail.example.co.uk", "O'Neil@Example.ORG", "josé@bücher.example", "_x@a-b.io"]
PHONES = [
    *["4155550182", "(415) 555-0182", "(415)-155-0182", "(415)5550182", "415.555.0182", "415 555 0182"],
    *["415555-0182", "415-5550182", "1-800-555-0182", "1 (800) 555-0182", "+1 415 555 0182", "+14155550182"],
    *["415\u2011555\u20110182", "(415)\xa0555\u20130182", "415-555-0182 ext. 12", "415-555-0182x7"],
    *["+44 20 7946 0958", "+44 (0)20 7946 0958", "(+34) 912 345 678", "+33 1 99 00 12 34", "+442079460958"],
    *["020 7946 0958", "(02) 5550 1234", "01632 960123", "030/555 012-0", "01.99.00.12.34"],
]
IPS = ["192.0.2.146", "0.0.0.0", "255.255.255.255", "8.8.8.8", "192.168.001.010"]
FRAMES = [
    "{}",
    "Try {}.",
    '"{}"',
    "({})",
    "Is it {}? Yes",
    "“{}”",
    "one\n{}\ntwo",
    "请用{}联系",
    "Try {}, 24 hours a day",
]
INNOCENT = [
    *["joe@hotmail", "logo@2x.png", "lib@1.2.3.min.js", "@someone", "meet @ noon.Then", "1.2.3.4.5", "999.1.1.1"],
    *["v8.5.1.2", "version 8.5.1.2", "Chrome/120.0.0.0", "1.000.000.000", "v20260806T005029733Z", "1700000000"],
    *["ISBN 978-3-16-148410-0", "ISBN 3161484100", "ISBN 0-306-40615-2", "9783161484100", "4111111111111111"],
    *["4111 1111 1111 1111", "0123 4567 8901 2345", "4111-1111-1111-1111", "3.1415926535", "$2500000000"],
    *["2019-04-01 12:30:45", "01.02.2020 10:30", "call 1990-1995", "+12.3456789", "123.4567890", "1 050 000 000"],
    *["https://a.example/post/4155550182", "order #4155550182", "01 02 03 04 05 06 07", "", EMAIL, PHONE, IP],
]

SECRET = pii.SENTINELS["secret"]
# A sentence with a gap, the detail that fills the gap, and what a run leaves of it.
IN_A_RUN = [
    *(
        (frame, "415-555-0182", PHONE)
        for frame in ("Call to order: {}", "Questions about your account: {}", "Fax{}Mon")
    ),
    *((frame, "208-555-0143", PHONE) for frame in ("Boise, ID {}", "Nampa ID {}")),
    *(("Try {}.", phone, PHONE) for phone in ("(415)  555-0182", "415  555-0182", "(415) 555 - 0182", *PHONES[1:])),
    *((frame, "0900 630 10", PHONE) for frame in ("Tel. {}", "Ring the desk on {}.", "Telefoon: {}", "电话：{}")),
    ("Contact me at {} today", "4155550182", PHONE),
    *(
        ("Try {}.", ip, IP)
        for ip in ("2001:db8::8a2e:370:7334", "fe80::1", "2001:db8:0:0:1:0:0:1", "::ffff:10.0.0.1", *IPS)
    ),
    ("http://[{}]:80/", "2a03:2880::1", IP),
    ("The server is at {}.", "3.2.1.4", IP),
    *(("Try {}.", email, EMAIL) for email in EMAILS),
    *(
        ("Try {}.", f"ann{at}example.org", EMAIL)
        for at in ("&#64;", "&#x40;", "&commat;", "%40", "＠", "(at)", " [@] ", " @ ")
    ),
    *(
        ("Try {} now.", f"ann.lee{at}mail{dot}co{dot}uk", EMAIL)
        for at, dot in ((" [at] ", " [dot] "), (" AT ", " DOT "))
    ),
    ("Write to me at {}.", "ann at example dot org", EMAIL),
    ("Try {}.", "".join(f"&#{ord(letter)};" for letter in "ann@example.org"), EMAIL),
    ("{}:hunter2", "ann@example.org", EMAIL),
    ("{}(work)", "ann@example.de", EMAIL),
    ("See postgres://{}db.example.org/x.", "ann:hunter2@", ""),
    ("See (https://a.example/?a=1&token={}).", "hunter2", SECRET),
    ("GET /v1/me?api_key={} HTTP/1.1", "9fQ2xLm7Tz41bVd8", SECRET),
    ("[Reset](https://a.example/reset/{})", "9fQ2xLm7Tz41bVd8Kp0w", SECRET),
]
LOOK_ALIKES = [
    *["git@github.com:acme/x.git", "ssh://git@github.com/acme/x", "ssh -p 22 pi@host.example", "me@host.org:/srv/www"],
    *["W@x.mean()", "q@keys.transpose(-2, -1)", "x@self.proj", "X @ w.data", "getty@tty1.service", "vue@3.0.0-beta.rc"],
    *["doi:10.1016/j.cell.2011.02.013", "10.1007/978-3-642-2345", "2147483647", "MAX = 4294967295", "128 256 512 1024"],
    *["Part number 415-555-0182", "Order ID: 415-555-0182", "ABC-415-555-0182", "a call to sleep(2147483647)"],
    *[
        "Sections 3.2.1.4 and 3.2.1.5",
        "versions 91.0.44.2, 92.0.45.1",
        "Python 3.2.1.4",
        "\n4.1.2.3 Scope",
        "x==25.1.40.2",
    ],
    *["a[1::2]", "a[2000::2]", "Face::add", "::1", "12:30:45", "aa:bb:cc:dd:ee:ff:00:11", "00:1a:2b:3c:4d:5e"],
    *["a look at the dot com boom", "she worked at pets dot com", "visit us at example dot com", "sold at example.com"],
    *["https://a.example/?token=${token}", "https://a.example/?api_key=YOUR_API_KEY", "https://$USER:$PASS@a.example"],
]


def test_a_run_masks_details_in_other_forms():
    masked = Pii().measure(pages_of(*(frame.format(detail) for frame, detail, _ in IN_A_RUN))).texts
    assert masked.strings() == [frame.format(left) for frame, _, left in IN_A_RUN]


def check(function, detail, sentinel):
    for frame in FRAMES:
        assert function(frame.format(detail)) == (frame.format(sentinel), 1)
    assert function(f"{sentinel} {detail} or {detail}") == (f"{sentinel} {sentinel} or {sentinel}", 2)


@pytest.mark.parametrize("email", EMAILS)
def test_mask_emails(email):
    check(pii.mask_emails, email, EMAIL)


@pytest.mark.parametrize("phone", PHONES)
def test_mask_phones(phone):
    check(pii.mask_phone_numbers, phone, PHONE)


@pytest.mark.parametrize("ip", IPS)
def test_mask_ips(ip):
    check(pii.mask_ips, ip, IP)


def test_mask_phones_of_any_shape_after_a_cue():
    assert pii.mask_phone_numbers("Tel: 55 50 1234, call us on 555-0182") == (f"Tel: {PHONE}, call us on {PHONE}", 2)
    assert pii.mask_phone_numbers("Sold: 55 50 1234, pages 555-0182")[1] == 0


@pytest.mark.parametrize("gap", [" ", "/", ",", " - ", "\n"])
def test_mask_phones_side_by_side(gap):
    assert pii.mask_phone_numbers(f"415-555-0182{gap}415-555-0183") == (f"{PHONE}{gap}{PHONE}", 2)


@pytest.mark.parametrize("text", INNOCENT + LOOK_ALIKES)
def test_look_alikes_stay(text):
    assert pii.mask_all(f"See {text} here.") == f"See {text} here."


def test_each_function_masks_its_own_kind_and_keeps_the_rest():
    text = "a@b.com \ud800 415-555-0182\r\n10.0.0.1:8080"
    assert pii.mask_emails(text) == (text.replace("a@b.com", EMAIL), 1)
    assert pii.mask_all(text) == f"{EMAIL} \ud800 {PHONE}\r\n{IP}:8080"
    assert pii.mask_all("4155550182@sms.example.com") == EMAIL


@pytest.mark.parametrize(
    "unit",
    ["a", "😀", "a@", "a.", "1", "1.", "1 ", "(", "+1-", "@a.", "QUJD+/9z", "a:", "(at)", "a dot ", "?a=", "://"],
)
def test_hostile_text_finishes(unit):
    assert pii.mask_all(unit * (50_000 // len(unit)) + "@ then a@b.com").endswith(f" then {EMAIL}")


def test_the_kernel_hides_no_match_from_the_patterns():
    rng = random.Random(0)
    parts = [
        *EMAILS,
        *PHONES,
        *IPS,
        *INNOCENT,
        "2001:db8::1:2",
        ":",
        *" \n.-()+@/" * 8,
        *"0123456789",
        "tel ",
        "é",
        "\u2013",
        "word",
    ]
    texts = Texts.of("".join(rng.choices(parts, k=rng.randrange(8))) for _ in range(3000))
    for sort, rule in pii.RULES.items():
        rules = {sort: rule}
        everywhere = {row: list(pii._spans(rules, sort, text, 0, len(text))) for row, text in enumerate(texts)}
        assert pii.find(texts, rules=rules) == {row: spans for row, spans in everywhere.items() if spans}


def pages_of(*texts):
    return Pages.of(Texts.of(texts))


def test_the_step_rewrites_counts_and_drops_directories():
    prose = "Write to ann@b.com if the café on the corner is shut, or if nobody answers the bell."
    pages = pages_of(prose, "left out x@y.com", "", "a@b.com 415-555-0182 10.0.0.1")
    measured = Pii().measure(pages.take(np.array([True, False, True, True])))
    assert measured.texts.strings() == [prose.replace("ann@b.com", EMAIL), "", f"{EMAIL} {PHONE} {IP}"]
    assert [measured.values[name].tolist() for name in ("emails", "phones", "ips")] == [[1, 0, 1], [0, 0, 1], [0, 0, 1]]
    assert [rule.breaks(measured.values).tolist() for rule in Pii().rules()] == [[False, False, True]]
    stand_ins = Pii(replace_with="stand-ins").measure(pages).texts.strings()
    assert stand_ins[3] == "name@example.com 202-555-0100 192.0.2.1"


@pytest.mark.parametrize("texts", [[], ["Nothing private, 1234567."]])
def test_the_step_leaves_a_clean_batch_alone(texts):
    measured = Pii().measure(pages_of(*texts))
    assert measured.texts is None
    assert list(measured.values) == ["emails", "ips", "phones", "secrets", "logins", "contact_share"]
