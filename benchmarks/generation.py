"""The rate, CPU time and memory of `generate`, against a scripted server that answers in 100 ms, 256 at a time.

python benchmarks/generation.py [PROMPTS ...]
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import CS336_DATA, measure, print_table

sys.path.append(str(Path(__file__).parents[1]))
from tests.chat_server import Answer, ChatServer

CONCURRENCY, DELAY = 256, 0.1
STORY = Answer("Here is the story:\n\n" + "The little frog sat on a leaf and looked at the rain. " * 15, delay=DELAY)


def main() -> None:
    rows = []
    with ChatServer(lambda request: STORY, remember=False) as server, tempfile.TemporaryDirectory() as folder:
        for count in map(int, sys.argv[1:] or (10_000, 100_000)):
            options = f"--server {server.url} --model scripted --count {count} --concurrency {CONCURRENCY} --json"
            out = Path(folder, f"{count}.jsonl")
            cost = measure([*CS336_DATA, "generate", "stories", "--out", out, *options.split()])
            assert json.loads(cost.output[cost.output.index("{") :])["written"] == count
            rate = count / cost.wall_seconds
            share = f"{rate * DELAY / CONCURRENCY:.0%}"
            rows.append(
                (count, round(rate), share, 1000 * cost.cpu_seconds / count, cost.largest_process_bytes / 2**20)
            )
    print_table(["prompts", "a second, with start-up", "of the possible", "CPU ms each", "peak MiB"], rows)


if __name__ == "__main__":
    main()
