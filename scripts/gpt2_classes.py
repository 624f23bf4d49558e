"""Write the table of which characters GPT-2's pattern takes for letters, numbers and spaces, as tiktoken sees them.

    uv run scripts/gpt2_classes.py

Python's own version of Unicode would give other ids on another Python.
"""

import numpy as np
import tiktoken

from cs336_data.tokenizer.splitting import CLASSES, LETTER, NUMBER, OTHER, SPACE

characters = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
classes, ranks = np.full(0x110000, OTHER, np.uint8), {bytes([byte]): byte for byte in range(256)}
for kind, pattern in {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}.items():
    finder = tiktoken.Encoding("bytes", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    classes[list(map(ord, bytes(finder.encode_ordinary(characters)).decode()))] = kind
starts = np.flatnonzero(np.append(True, classes[1:] != classes[:-1]))
np.save(CLASSES, np.array([classes[starts], np.diff(starts, append=len(classes))], "<u4"))
