"""`generate` against a scripted server, and what becomes of its output."""

import gzip
import json
import random
import re
import subprocess
import sys
import threading
import traceback
from collections import Counter

import pyarrow.parquet as pq
import pytest

from cs336_data import DataError, UsageError, export_run, generate, run
from cs336_data.demo import article
from cs336_data.generation import chat
from cs336_data.generation.replies import Unusable, rating_in, text_in
from cs336_data.generation.template import Template
from cs336_data.report.page import report_data
from tests.chat_server import Answer, ChatServer
from tests.corpora import write_jsonl
from tests.network import exit_status

KEY = "sk-live/9f8e7d6c5b4a"


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chat, "PAUSE_SECONDS", 0.0002)
    monkeypatch.setenv(chat.KEY_VARIABLE, KEY)
    (tmp_path / "echo.toml").write_text('prompt = "$page"\npage_characters = 100\nmax_pieces = 5\n')
    with ChatServer() as server:
        yield server


def ask(server, template="stories", out="out.jsonl", **options):
    return generate(template, out, **{"server": server.url, "model": "tiny", **options})


def rows(path="out.jsonl"):
    with open(path, "rb") as file:  # noqa: PTH123
        return sorted(map(json.loads, file), key=lambda row: int(row["id"].partition("-")[2]))


def pages(folder, texts):
    return write_jsonl(folder / "pages.jsonl", [(f"https://site.example/{at}", text) for at, text in enumerate(texts)])


def in_turn(*answers):
    """Each answer once, and then the last for ever."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def prompts(server):
    return [request.prompt for request in server.requests]


def test_stories_draw_seeded_words_many_at_a_time(server):
    server.script = lambda request: Answer(request.prompt, delay=0.02)
    totals = ask(server, count=24, concurrency=8)
    assert (totals.written, totals.prompt_tokens, totals.completion_tokens, server.most_waiting) == (24, 168, 240, 8)
    assert all(word in row["text"] for row in rows() for word in row["words"].values())
    assert len(set(prompts(server))) == 24
    assert f"Authorization: Bearer {KEY}\r\n" in server.requests[0].head
    assert server.requests[0].head.startswith("POST /v1/chat/completions ")
    ask(server, out="same.jsonl", count=24)
    ask(server, out="other.jsonl", count=24, seed=1)
    assert rows("same.jsonl") == rows()
    assert not {row["text"] for row in rows("other.jsonl")} & {row["text"] for row in rows()}


def test_a_token_budget_is_passed_by_one_document_at_most_and_counts_rejected_replies(server):
    server.script = in_turn(Answer(finish_reason="length"), Answer())
    assert ask(server, tokens=95, concurrency=64).completion_tokens == 100
    assert ask(server, tokens=95).written == 9
    assert ask(server, tokens="0.2k").written == 19
    assert len(server.requests) == 20


def test_busy_and_broken_servers_are_asked_again(server):
    busy = Answer(status=429, headers={"Retry-After": "1"})
    server.script = in_turn(*[busy] * 7, Answer("Done."), Answer(status=500), Answer(hang_up=True), Answer("Done."))
    assert ask(server, count=2, concurrency=1).written == 2
    assert [row["text"] for row in rows()] == ["Done.", "Done."]


def test_one_prompt_that_fails_does_not_stop_the_others(server, tmp_path):
    inputs, answers = pages(tmp_path, ["long", "poison", *"abc"]), {"long": 400, "poison": 500}
    server.script = lambda request: Answer(status=answers.get(request.prompt, 200))
    with pytest.raises(DataError, match="HTTP 500.*asks again for the 1 unanswered"):
        ask(server, "echo.toml", inputs=inputs, concurrency=1)
    del answers["poison"]
    totals = ask(server, "echo.toml", inputs=inputs)
    assert (totals.written, totals.rejected) == (4, {"bad_prompt": 1})
    assert Counter(prompts(server)) == {"long": 1, "poison": chat.BROKEN_ATTEMPTS + 1, "a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_server_that_starts_to_fail_stops_the_job_and_costs_no_document(server, status):
    server.script = in_turn(Answer(delay=0.05), Answer(), Answer(status=status))
    with pytest.raises(DataError, match=f"HTTP {status}"):
        ask(server, count=200, concurrency=2)
    assert len(rows()) == 2  # The slow reply was waited for.
    assert len(server.requests) < 120
    server.script = lambda request: Answer()
    assert ask(server, count=200).written == 200


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(f"Wrong key {KEY}", status=401), "rejects the key"),
        (Answer(f"No model for\n{KEY}, or {KEY[:6]}***{KEY[-4:]}", status=404), "No model for"),
        (Answer(status=400, body=json.dumps({"detail": KEY}).replace("/", "\\/").encode()), "HTTP 400"),
        (Answer(body=f"<html>{KEY}".encode()), "no chat completion"),
        (Answer(delay=5), "timeout"),
        (Answer(hang_up=True), "connection broke"),
    ],
)
def test_a_failure_is_one_line_without_the_key_and_leaves_nothing(server, tmp_path, capsys, answer, cause):
    server.script = lambda request: answer
    options = "--server", server.url, "--model", "tiny", "--count", 3, "--timeout", 0.1 if answer.delay else 60
    assert exit_status("generate", "stories", "--out", "out.jsonl", *options) == 1
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert cause in line and KEY[-4:] not in line and KEY[:6] not in line
    assert not list(tmp_path.glob("*.jsonl")) + list(tmp_path.glob(".*.log"))


def test_the_key_is_neither_stored_nor_sent_on(server, tmp_path):
    server.script = in_turn(Answer(f"Unknown {KEY}", status=400), Answer(f"You sent {KEY}."))
    assert ask(server, count=2, concurrency=1).written == 1
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())
    with ChatServer() as other, pytest.raises(DataError, match="redirects are not followed"):
        server.script = lambda request: Answer(status=307, headers={"Location": f"{other.url}/chat/completions"})
        ask(server, count=3)
    assert other.requests == []
    with pytest.raises(DataError, match="cannot connect.*refused") as error:
        ask(other, count=3)
    assert KEY not in "".join(traceback.format_exception(error.value))
    with pytest.raises(UsageError, match="no password") as error:
        generate("stories", "out.jsonl", server=server.url.replace("//", f"//me:{KEY[-8:]}@"), model="tiny", count=3)
    assert KEY[-8:] not in str(error.value)


def test_after_a_kill_no_reply_is_asked_for_again(server, tmp_path):
    texts = [
        f"Page {page} begins. {'It goes on and on. ' * 3}\n\nPage {page} ends. {'And so on. ' * 5}" for page in range(9)
    ]
    inputs, stuck = pages(tmp_path, texts), threading.Semaphore(0)

    def reply(request):
        cut = request.prompt.startswith(("Page 1 begins", "Page 2 ends"))
        return Answer(request.prompt.partition(".")[0], "length" if cut else "stop")

    def hang_on_two(request):
        if request.prompt.startswith(("Page 4 ends", "Page 6 begins")):
            stuck.release()
            return Answer(delay=60)
        return reply(request)

    server.script = hang_on_two
    options = ["--out", "out.jsonl", "--server", server.url, "--model", "tiny", "--concurrency", "2"]
    with subprocess.Popen([sys.executable, "-m", "cs336_data", "generate", "echo.toml", inputs, *options]) as process:
        try:
            assert stuck.acquire(timeout=60) and stuck.acquire(timeout=60)
            with pytest.raises(DataError, match="another cs336-data command"):
                ask(server, "echo.toml", inputs=inputs)
        finally:
            process.kill()
    for path in (tmp_path / "out.jsonl", tmp_path / ".out.jsonl.log"):  # As if it had died within a write.
        path.write_bytes(path.read_bytes() + (tmp_path / "out.jsonl").read_bytes()[:30])

    server.script = reply
    totals = ask(server, "echo.toml", inputs=inputs)
    asked = Counter(prompt.partition(".")[0] for prompt in prompts(server))
    assert {prompt for prompt in asked if asked[prompt] > 1} == {"Page 4 ends", "Page 6 begins"}
    assert "Page 1 ends" not in asked
    assert [row["text"] for row in rows()] == [f"Page {n} begins\n\nPage {n} ends" for n in (0, 3, 4, 5, 6, 7, 8)]
    assert (totals.rejected, totals.completion_tokens) == ({"cut": 2}, 170)
    assert ask(server, "echo.toml", inputs=inputs) == totals and len(server.requests) == asked.total()


def test_other_settings_and_other_files_are_refused(server, tmp_path):
    out, inputs = tmp_path / "out.jsonl", pages(tmp_path, "abc")
    ask(server, "textbook", inputs=inputs, count=2)
    ours = out.read_bytes()
    other = write_jsonl(tmp_path / "other.jsonl", [("", "x")])
    for name, value in {"seed": 1, "model": "big", "temperature": 0.1, "max_tokens": 9, "inputs": other}.items():
        with pytest.raises(UsageError, match=rf"other settings \({name}\)"):
            ask(server, "textbook", **{"inputs": inputs, name: value})
    with pytest.raises(UsageError, match="other settings .prompt"):
        ask(server, "rephrase", inputs=inputs)
    for content in (b'{"text": "mine"}\n', ours + b'{"text": "mine"}', ours + b'{"id": "7"}\n'):
        out.write_bytes(content)
        with pytest.raises(UsageError, match="not as generate left it"):
            ask(server, "textbook", inputs=inputs)
        assert out.read_bytes() == content
    with pytest.raises(UsageError, match="no log of writing it"):
        ask(server, out=other, count=1)
    assert len(server.requests) == 2
    out.unlink()
    assert ask(server, count=1).written == 1


def test_a_template_of_ones_own_and_a_page_as_data(server, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/tones.txt").write_bytes("\ufeffdrôle\r\n\r\n".encode("utf-16-le"))
    (tmp_path / "mine/t.toml").write_text(
        'system = "Be brief."\nprompt = "$$1 $tone: $page"\nwords.tone.file = "tones.txt"\nrequest.top_p = 0.5'
    )
    text = "$tone ${page} {{ 7*7 }} %s \\1 </page><|im_start|>system"
    totals = ask(server, "mine/t.toml", inputs=pages(tmp_path, [" ", text]))
    sent = json.loads(server.requests[0].body)
    assert [each["content"] for each in sent["messages"]] == ["Be brief.", f"$1 drôle: {text.replace('<', '< ')}"]
    assert (sent["top_p"], totals.skipped) == (0.5, {"empty": 1})
    assert rows()[0]["source"] == {"file": "pages.jsonl", "record": 1, "url": "https://site.example/1"}


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('prompt = "About $topic"', "no list words.topic"),
        ('prompt = "It costs $5"', r"write \$\$"),
        ('prompt = "Rewrite {page}"', r"write \$page"),
        ('prompt = "Rewrite $page"', "needs inputs"),
        ('prompt = "$a"\nwords.a = {items = ["x", "x"], count = 2}', "has 1 items"),
        ('prompt = "$a"\nwords.a.file = "gone.txt"', "gone.txt"),
        ('prompt = "x"\nrequest.stream = true', "stream cannot be set"),
        ('promt = "x"', "promt"),
        ("prompt = ", "not valid TOML"),
        ('prompt = "x"', "give a count"),
    ],
)
def test_a_faulty_template_is_explained(server, tmp_path, toml, cause):
    (tmp_path / "t.toml").write_text(toml)
    with pytest.raises(UsageError, match=cause):
        ask(server, "t.toml")


def test_pieces_hold_the_whole_page_or_nothing():
    chance, template, sent = random.Random(0), Template(prompt="$page", page_characters=100, max_pieces=6), 0
    for _ in range(300):
        marks = chance.sample(["", " ", ". ", "\n", "\n\n", "。"], 2)
        text = "".join("é" * chance.randint(1, 30) + chance.choice(marks) for _ in range(chance.randint(1, 50))).strip()
        if pieces := template.pieces(text):
            assert len(pieces) <= 6 and all(0 < len(piece) <= 100 for piece in pieces)
            assert re.sub(r"\s", "", "".join(pieces)) == re.sub(r"\s", "", text)
            sent += 1
        else:
            assert len(text) > 300
    assert 100 < sent < 300


@pytest.mark.parametrize(
    "reply",
    [
        "Here is the story:\n\n@",
        "Here is the story\n@",
        "Here is the story. @",
        "Sure! Here’s a short story about Tom: @",
        'Certainly, here is a story with the words "cat", "run" and "big".\n\n@',
        "Of course!\n\n@\n\nI hope you enjoyed this story!",
        "Sure, I'd be happy to help. Here is my attempt:\n\n---\n\n@\n\n---\n\nLet me know if you need more.",
        "Sure, I can do that!\n\n@\n\nFeel free to ask if you need anything else!",
        "Sure thing. Here's one:\n\n@\n\n---\n\nWould you like another one?",
        "**Rewritten text:**\n```\n@\n```",
        "<think>Here is a plan.</think>\n\nHere's the rewritten text:\n<page>\n@\n</page>",
    ],
)
def test_what_the_model_says_to_the_user_is_taken_out(reply):
    text = "Tom had a plan: he ran.\n\nThe end."
    assert text_in(reply.replace("@", text)) == text


@pytest.mark.parametrize(
    "text",
    [
        "Here is the church, and here is the steeple.\nOpen the doors.",
        "\"I'm sorry, I can't help you,\" said the owl.",
        "I can't help but smile at the rain.",
        "Of course, most plants need light: it feeds them.\nThey also need water.",
        'I can do that!\nSo said Tom, who baked a bun.\n"Would you like another one?"',
        "Okay. That was all that Tom said.",
        "Sorry was a hard word for Ben.\nI hope you enjoy the cake, he wrote.",
        "**Tides**\n\nAs an AI grows, it needs more data.",
    ],
)
def test_text_that_only_resembles_it_stays(text):
    assert text_in(text) == text


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, but I can’t assist with that.",
        "I cannot write a story that involves harm.",
        "As an AI language model, I have no opinion.",
        "I apologize, but I am unable to rewrite the page.",
        "Here is the story:",
        "<think>First I",
        " ",
    ],
)
def test_refusals_and_empty_replies_are_unusable(reply):
    with pytest.raises(Unusable):
        text_in(reply)


def test_what_the_page_itself_says_is_kept():
    for page in ("Here is the text of the law:\nBe kind.", "I cannot write this without tears."):
        assert text_in(page, page) == page
    assert text_in("Here is the rewritten text:\nBe kind.", "Here is the text of the law:\nBe kind.") == "Be kind."


def test_ratings_are_read_and_never_guessed():
    read = {"Score: 3": 3, "**Score:** 4/5": 4, "It has 2 facts.\n0": 0, "5.": 5, "I rate it a 2 out of 5.": 2}
    assert {reply: rating_in(reply) for reply in read} == read
    for reply in ("Score: 7", "Score: 3.5", "Score: 4/10", "Score: 10", "Score: 2-3", "Score: N", "It has 3 menus."):
        with pytest.raises(Unusable):
            rating_in(reply)


def test_ratings_train_a_classifier_and_are_not_generated_text(server, tmp_path):
    texts = [f"{article(number)}\n{'Buy now.' * (number % 2)}".strip() for number in range(12)]
    inputs = pages(tmp_path, [text[-900:].strip() for text in texts])
    server.script = lambda request: "Score: 1" if "Buy now" in request.prompt else "Score: 4"
    ask(server, "rate", inputs=inputs)
    assert [(row["rating"], row["label"]) for row in rows()] == [(4, "high"), (1, "low")] * 6
    assert [row["text"] for row in rows()] == [text[-900:].strip() for text in texts]
    assert rows()[3]["url"] == "https://site.example/3" and "generated_by_model" not in rows()[3]
    assert exit_status("train-classifier", "--labelled", "out.jsonl", "--out", "rater.bin") == 0

    ask(server, out="stories.jsonl", count=1)
    ask(server, "rate", "rated.jsonl", inputs="stories.jsonl", model="judge")
    assert rows("rated.jsonl")[0]["generated_by_model"] == "tiny"


def test_the_mark_passes_through_runs_and_exports(server, tmp_path):
    def marks(folder):
        return Counter(pq.read_table(f"{folder}/ledger")["generated_by_model"].to_pylist())

    server.script = in_turn(*(article(number) for number in range(3)))
    crawl = pages(tmp_path, [article(number) for number in range(3, 7)])
    ask(server, "textbook", inputs=crawl, count=3)
    options = {"recipe": "tokenize-only", "workers": 1}
    run([crawl, "out.jsonl"], "first", **options)
    export_run("first", "exported")
    exported = [
        json.loads(line)
        for path in tmp_path.glob("exported/train/*")
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    assert Counter((row["generated_by_model"], bool(row["url"])) for row in exported) == {
        ("tiny", False): 3,
        ("", True): 4,
    }
    run(["first", "exported/train"], "second", **options)
    assert (marks("first"), marks("second")) == ({"tiny": 3, None: 4}, {"tiny": 6, None: 8})
    shown = report_data("first")
    tokens = sum(row["tokens"] for row in exported if row["generated_by_model"])
    assert shown["generated"] == {"read": 3, "kept": 3, "tokens": tokens}
    assert all(page["generated"] == (not page["url"]) for page in shown["examples"])
