"""Search for markup that the complexity check lets through although it is costly to extract.

Each trial repeats a few random tags as often as the check allows, and extracts the page in a child process under a
memory cap. Usage: python benchmarks/fuzz_html_cost.py [--seconds 600] [--seed 0]
"""

import argparse
import os
import random
import resource
import time

from cs336_data.core.html_cost import share_of_limits
from cs336_data.extract import extract_text, page_text

NAMES = (
    "a b font nobr p li dd ul ol div span h1 h2 pre table tr td col caption select option button form svg math title"
)
NAMES += " style template object br hr body rt optgroup input desc noscript sup article x{i}"
PIECES = ["<{}>", "<{}>", "<{} id={{i}}>", "</{}>", "</{}>", "<{}/>"]


def motif(rng: random.Random, names: list[str]) -> str:
    pieces = (rng.choice(PIECES).format(rng.choice(names)) + rng.choice(["", "x"]) for _ in range(rng.randint(1, 4)))
    return "".join(pieces)


def repeat(pattern: str, times: int) -> bytes:
    return "".join(pattern.replace("{i}", str(i)) for i in range(times)).encode()


def survives(html: bytes, main_content: bool, cpu_seconds: int) -> bool:
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        os.close(2)
        status = 1
        try:
            page = page_text(html, main_content=main_content)
            status = (
                max(len(extract_text(html, main_content=main_content) or ""), len(page.text if page else "")) > 32 << 20
            )
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=40_000)
    parser.add_argument("--cpu-seconds", type=int, default=3, help="what counts as costly")
    arguments = parser.parse_args()
    rng, deadline = random.Random(arguments.seed), time.monotonic() + arguments.seconds
    for warm_up in (extract_text, page_text):  # Compile the kernels before the children need them.
        warm_up(b"<p>warm" * 1000)
    trials = findings = 0
    while time.monotonic() < deadline:
        names, main_content = rng.sample(NAMES.split(), 4), rng.random() < 0.5
        head, body, head_times = motif(rng, names), motif(rng, names), rng.choice([0, 1, 300])
        for times in (arguments.repeats, arguments.repeats // 4, arguments.repeats // 16):
            html = repeat(head, head_times) + repeat(body, times)
            if share_of_limits(html, main_content=main_content) <= 1:
                if not survives(html, main_content, arguments.cpu_seconds):
                    findings += 1
                    print(f"{head!r} * {head_times} + {body!r} * {times}, {main_content=}", flush=True)
                break
        trials += 1
    print(f"{trials} trials, {findings} costly pages let through")


if __name__ == "__main__":
    main()
