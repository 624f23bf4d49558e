import json
import random
import subprocess
import sys

import numpy as np
import pytest
import tokenizers

from cs336_data.core.errors import DataError, UsageError
from cs336_data.formats import tokens
from cs336_data.text import Texts
from cs336_data.tokenizer import load_tokenizer, pin_tokenizer
from tests.oracles import gpt2_tiktoken

PIECES = [
    *"ab Z09 \n\t\r'.,!<|>é中ß😀\u0301\u00a0\u2028\u0085\u200b\x00\x0c\x1c٣²",
    *["'s", "'LL", " the", "  ", "\n\n", "<|endoftext|>", "</s>", "2024", "https://a.example/b?c=d"],
]


@pytest.fixture(scope="module")
def oracle():
    return gpt2_tiktoken()


def encode(tokenizer, *texts):
    ids, offsets = tokenizer.encode(Texts.of(texts))
    assert ids.dtype == tokenizer.dtype and offsets[-1] == len(ids)
    return [ids[start:end].tolist() for start, end in zip(offsets[:-1], offsets[1:], strict=True)]


def test_gpt2_ids_are_tiktokens(oracle):
    draw = random.Random(0)
    texts = ["".join(draw.choices(PIECES, k=draw.randrange(60))) for _ in range(3000)]
    gpt2 = load_tokenizer("gpt2")
    documents = encode(gpt2, *texts)
    assert documents == [[*oracle.encode_ordinary(text), 50256] for text in texts]
    assert [gpt2.decode(ids) for ids in documents] == texts
    assert (gpt2.dtype, gpt2.end_token, gpt2.vocabulary_size) == (np.uint16, 50256, 50257)


@pytest.mark.parametrize(
    "text",
    ["a <|endoftext|> b<|endoftext|>", " " * 10**6 + "x", "a" * 10**6, "one\n\ntwo\nthree\n", "😀" * 10**5, ""],
    ids=["end token", "spaces", "letters", "lines", "emoji", "empty"],
)
def test_awkward_text_comes_back_whole_with_one_end_token(text):
    gpt2 = load_tokenizer("gpt2")
    (ids,) = encode(gpt2, text)
    assert ids.index(50256) == len(ids) - 1 and gpt2.decode(ids) == text


def test_no_texts():
    assert encode(load_tokenizer("gpt2")) == []


def test_a_cached_tokenizer_is_pinned_without_heavy_imports():
    pin = pin_tokenizer("gpt2")
    assert load_tokenizer(pin) is load_tokenizer("gpt2")
    script = "import sys, cs336_data.tokenizer as t; print(t.pin_tokenizer('gpt2'), *sys.modules)"
    printed = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert pin in printed and not printed & {"httpx", "huggingface_hub", "tokenizers"}


def word_tokenizer(folder, size=10, **configs):
    """Words w0, w1 and so on, then <s> and </s>; set to add a start token, truncate and pad."""
    words = [*(f"w{number}" for number in range(size - 2)), "<s>", "</s>"]
    made = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="w0")
    )
    made.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    made.add_special_tokens(["<s>", "</s>"])
    made.post_processor = tokenizers.processors.TemplateProcessing(single=[{"ids": [size - 2]}, {"seq": "A"}])
    made.truncation, made.padding = tokenizers.Truncation(2), tokenizers.Padding(length=9)
    made.save(folder / "tokenizer.json")
    for name, config in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(config))
    return str(folder / "tokenizer.json")


@pytest.mark.parametrize(("size", "dtype"), [(65_536, np.uint16), (65_537, np.uint32)])
def test_ids_are_wide_enough_and_nothing_is_added_or_cut(tmp_path, size, dtype):
    tokenizer = load_tokenizer(word_tokenizer(tmp_path, size), end_token="</s>")
    assert (tokenizer.dtype, tokenizer.vocabulary_size) == (dtype, size)
    assert encode(tokenizer, "w1 w2 w3 w65000") == [[1, 2, 3, 65_000, size - 1]]


@pytest.mark.parametrize(
    "configs",
    [
        {"tokenizer_config": {"eos_token": "</s>"}, "config": {"eos_token_id": 8}},
        {"tokenizer_config": {"eos_token": {"content": "</s>"}}},
        {"tokenizer_config": {"eos_token": None}, "config": {"eos_token_id": 9}},
        {"config": {"eos_token_id": [9, 8]}},
    ],
)
def test_the_end_token_comes_from_the_configuration(tmp_path, configs):
    word_tokenizer(tmp_path, **configs)
    assert load_tokenizer(str(tmp_path)).end_token == 9


def test_an_unknown_end_token_is_asked_for(tmp_path):
    path = word_tokenizer(tmp_path)
    with pytest.raises(UsageError, match="set end_token.*<s> </s>"):
        load_tokenizer(path)
    with pytest.raises(UsageError, match="not in this tokenizer"):
        load_tokenizer(path, end_token="<eos>")
    with pytest.raises(UsageError, match="ordinary text"):
        load_tokenizer("gpt2", end_token=".")


def test_a_unigram_model_cannot_be_talked_into_an_end_token(tmp_path):
    vocabulary = [("<unk>", 0.0), ("</s>", 0.0), *((character, -5.0) for character in "</s>a")]
    made = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, unk_id=0))
    made.add_special_tokens(["<unk>", "</s>"])
    made.post_processor = tokenizers.processors.TemplateProcessing(single=[{"seq": "A"}, {"ids": [1]}])
    made.save(tmp_path / "tokenizer.json")
    assert encode(load_tokenizer(str(tmp_path)), "a</s>a</s>", "a") == [[6, 2, 3, 4, 5, 6, 2, 3, 4, 5, 1], [6, 1]]


def test_bad_tokenizer_files_are_named(tmp_path):
    pin = pin_tokenizer(word_tokenizer(tmp_path))
    (tmp_path / "tokenizer.json").write_text("<html>")
    with pytest.raises(DataError, match="pins sha256"):
        load_tokenizer(pin)
    with pytest.raises(DataError, match="tokenizer.json: not a usable"):
        load_tokenizer(str(tmp_path))
    with pytest.raises(UsageError, match="absent.json: no such tokenizer"):
        pin_tokenizer("absent.json")


@pytest.mark.parametrize("block", [1, 3, 100])
def test_documents_of_a_token_file(tmp_path, monkeypatch, block):
    monkeypatch.setattr(tokens, "SCAN_TOKENS", block)
    np.array([50256, 1, 2, 3, 4, 50256, 50256, 5, 50256, 6, 7], "<u2").tofile(tmp_path / "a.bin")
    documents = tokens.split_documents(tokens.open_tokens(tmp_path / "a.bin"))
    assert [ids.tolist() for ids in documents] == [[1, 2, 3, 4], [5], [6, 7]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\1\0\2", "3 bytes"),
        (np.array([1] * 70 + [50257], "<u2").tobytes(), "token 70 has id 50257"),
        (np.arange(1, 99, dtype="<u4").tobytes(), "wider"),
        (b"\x93NUMPY\1\0", "npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_token_files_are_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(tokens, "SCAN_TOKENS", 64)
    (tmp_path / "a.bin").write_bytes(content)
    with pytest.raises(DataError, match=f"a.bin: .*{cause}"):
        tokens.open_tokens(tmp_path / "a.bin")
