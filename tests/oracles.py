"""Independent implementations that tests and benchmarks compare with."""

import json

import tiktoken

from cs336_data.core import assets
from cs336_data.tokenizer import pin_tokenizer


def gpt2_tiktoken():
    """tiktoken, given GPT-2's vocabulary, in which a character stands for each byte."""
    pin_tokenizer("gpt2")
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(byte): byte for byte in visible} | {chr(256 + rank): byte for rank, byte in enumerate(hidden)}
    vocabulary = json.loads(assets.GPT2.path.read_bytes())["model"]["vocab"]
    ranks = {bytes(map(byte_of.get, token)): rank for token, rank in vocabulary.items() if rank != 50256}
    pattern = r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
    return tiktoken.Encoding("gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
