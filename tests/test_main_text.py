import random
import textwrap
from pathlib import Path

import numpy as np
import pytest

from cs336_data import DataError, Texts, boilerplate, line_network, load_recipe, main_text, main_texts, run
from cs336_data.demo import article
from tests.corpora import decoded, fates, numbered, write_wet

MENU = "Skip to content\nHome\nAbout us\nNews\nShop\nContact\nLog in\nSearch"
FOOTER = """Share on Facebook
Previous post
Next post
Privacy Policy
Terms of Use
© 2024 Example Media. All rights reserved.
This website uses cookies to improve your experience. By continuing you accept our cookie policy.
Accept"""
TUTORIAL = """\
A program that runs in a terminal gets its arguments as a list, and this tutorial shows how to read that list safely.
The first two entries, argv[0] and argv[1], are the name of the program and the first word that the user typed after it.
Before you start
You will need three things, and none of them costs anything or takes long to install on an ordinary computer:
a text editor
a recent compiler
a terminal
The function below adds up its arguments, and returns the total to the caller once it has seen the last of them.
int total(int argc, char **argv) {
int sum = 0;
for (int i = 1; i < argc; i++) sum += atoi(argv[i]);
return sum;
}
For the numbers from one to n there is no need for a loop at all, because the answer is given by a short formula:
S = n (n + 1) / 2
JavaScript has the same list under another name, and an object such as { verbose: true } usually holds the options.
Whichever language you choose, check the length of the list before you read from it, or the program may crash."""
QUOTING = "\n".join(
    f"{line[:-1]}, and she added: “That is all for part {n}.”" for n, line in enumerate(article(1).split("\n"))
)
WRAPPED = "\n\n".join(textwrap.fill(line, 72) for line in article(2).split("\n"))
RUSSIAN = """\
Паром уходит от северного причала в полдень, и в тихую погоду переправа занимает около часа. Все остаются на палубе.
Зимой рейсов всего два в неделю, поэтому жители острова заранее планируют покупки и часто везут посылки для соседей.
Новое судно обещают спустить на воду весной, но на острове в эти сроки мало кто верит: их переносили уже трижды."""
CHINESE = """\
渡轮中午从北码头出发，风平浪静的时候大约一个小时就能到达对岸，大多数乘客都会留在甲板上看海豹。
冬天每周只有两班船，所以岛上的居民总是提前安排好采购，还常常替邻居捎带包裹。
新船据说明年春天下水，不过岛上很少有人相信，因为这个日期已经推迟过三次了。"""


def framed(text):
    return f"{MENU}\n{text}\n{FOOTER}"


@pytest.mark.parametrize(
    "text",
    [
        *("", " \n", article(0), article(0).split("\n")[0], f"\n{WRAPPED}\n", WRAPPED.replace("\n", "\r\n")),
        *(TUTORIAL, QUOTING, RUSSIAN, CHINESE, Path(boilerplate.__file__).read_text()),
    ],
    ids=lambda text: str(len(text)),
)
def test_clean_text_is_unchanged(text):
    assert main_text(text) == text


@pytest.mark.parametrize(
    ("menu", "text", "footer"),
    [
        (MENU, WRAPPED, FOOTER),
        ("Главная\nНовости\nО нас\nКонтакты\nВойти", RUSSIAN, "Поделиться\nКарта сайта\nРеклама\n© 2024 Остров"),
        ("首页\n新闻\n关于我们\n联系方式\n登录", CHINESE, "分享\n网站地图\n广告服务\n© 2024 海岛网"),
    ],
    ids=["wrapped", "russian", "chinese"],
)
def test_the_frame_goes(menu, text, footer):
    before, kept, after = main_text(f"{menu}\n\n{text}\n\n{footer}\n").partition(text)
    assert kept and len((before + after).split()) <= 1


@pytest.mark.parametrize(
    "notice",
    ["Archive", "Error\nWe can't find that page. It may have been removed.", "Sign in to see this post.\nEmail"],
)
def test_a_page_without_content_is_emptied(notice):
    assert main_text(framed(notice)) == ""


def test_a_run_keeps_quotations_wrapped_prose_code_formulas_and_lists(tmp_path):
    texts = [QUOTING, WRAPPED, TUTORIAL]
    result = run(
        write_wet(tmp_path / "a.wet.gz", numbered(map(framed, [*texts, "Archive"]))), tmp_path / "out", workers=1
    )
    assert sorted(decoded(result.train_bin)) == sorted(texts)
    assert fates(result)["https://site3.example/"] == ("main_text", "empty")


def test_a_run_keeps_a_bulleted_text_and_one_that_trails_off_but_no_list_of_teasers(tmp_path):
    bulleted = "\n".join(f"- {line}" for line in article(3).split("\n"))
    trailing = "\n".join(article(4).split("\n")[:3]) + ".."
    teasers = article(5).replace(".\n", "...\n")
    result = run(write_wet(tmp_path / "a.wet.gz", numbered([bulleted, trailing, teasers])), tmp_path / "out", workers=1)
    assert sorted(decoded(result.train_bin)) == sorted([bulleted, trailing])
    assert fates(result)["https://site2.example/"] == ("gopher", "max_ellipsis_lines")


@pytest.mark.parametrize(
    ("probabilities", "kept"),
    [([0.99, 0.99, 0.45, 0.01], "a\nb"), ([0.45, 0.45, 0.1, 0.01], "a\nb"), ([0.2, 0.1, 0.1, 0.01], "")],
    ids=["clear", "doubtful", "hopeless"],
)
def test_a_doubtful_page_asks_less_of_its_lines(monkeypatch, probabilities, kept):
    monkeypatch.setattr(boilerplate, "line_probabilities", lambda *_: np.array(probabilities))
    assert main_text("a\nb\nc\nd") == kept


def test_lines_stay_whole_and_in_order_whatever_else_is_in_the_batch(monkeypatch):
    rng = random.Random(0)
    pool = [*framed(f"{TUTORIAL}\n{CHINESE}").split("\n"), "", " ", "•", "• x", "\0", "😀" * 99, "a " * 999, "…", "”"]
    texts = ["\n".join(rng.choices(pool, k=rng.choice([0, 1, 2, 30, 300]))) for _ in range(100)]
    monkeypatch.setattr(boilerplate, "LONGEST_SECTION", 100)
    found = main_texts(Texts.of(texts)).strings()
    assert found == list(map(main_text, texts)) != texts
    for text, kept in zip(texts, found, strict=True):
        lines = iter(text.split("\n"))
        assert not kept or all(line in lines for line in kept.split("\n"))


def test_the_network_in_registers_gives_the_bits_of_its_plain_numpy(monkeypatch):
    lines = Texts.of(line.strip() for line in framed(f"{TUTORIAL}\n{CHINESE}").split("\n") if line.strip())
    offsets, network = np.array([0, 1, 8, len(lines)]), line_network.load_network(boilerplate.MODEL)
    compiled = network.scores(lines, offsets)
    for name in ("_embed", "_run", "remember"):
        monkeypatch.setattr(line_network, name, getattr(line_network, name).py_func)
    with np.errstate(over="ignore"):
        assert np.array_equal(network.scores(lines, offsets), compiled)


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "text.npz").write_text("not a model")
    with np.load(boilerplate.MODEL) as stored:
        np.savez(tmp_path / "small.npz", **{**stored, "embeddings": stored["embeddings"][:9]})
    for name in ("text.npz", "small.npz"):
        with pytest.raises(DataError, match=f"{name}: .*main-text model"):
            load_recipe("default", {"main_text.model": tmp_path / name}).main_text.pinned()
