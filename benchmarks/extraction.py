"""Precision, recall and speed of HTML extraction, against pages whose main text is known.

Usage: python benchmarks/extraction.py PAGES.warc.gz MAIN_TEXT.jsonl.gz

Texts are compared as bags of four-word shingles, matched by URL. Each figure is the mean over pages.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Callable
from statistics import fmean

from resiliparse.extract.html2text import extract_plain_text

from cs336_data.core.html_cost import share_of_limits
from cs336_data.formats import ReadOptions, read_pages, read_records


def shingles(text: bytes) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text.decode())
    return Counter(zip(words, words[1:], words[2:], words[3:], strict=False))


def best_cpu_time(job: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def report(warc: str, truth: dict[str, Counter[tuple[str, ...]]], *, main_content: bool) -> None:
    precisions, recalls = [], []
    for page in read_pages(warc, ReadOptions(main_content=main_content)):
        found, wanted = shingles(page.text), truth[page.url]
        shared = (found & wanted).total()
        precisions.append(shared / max(found.total(), 1))
        recalls.append(shared / max(wanted.total(), 1))
    precision, recall = fmean(precisions), fmean(recalls)
    f1 = 2 * precision * recall / (precision + recall)
    print(f"{main_content=}: {len(recalls)} pages, precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")

    bodies = [r.body.partition(b"\r\n\r\n")[2] for r in read_records(warc) if r.kind == "response" and r.body]
    library = best_cpu_time(
        lambda: [extract_plain_text(body.decode(errors="replace"), main_content=main_content) for body in bodies]
    )
    check = best_cpu_time(lambda: [share_of_limits(body, main_content=main_content) for body in bodies])
    costliest = max(share_of_limits(body, main_content=main_content) for body in bodies)
    print(f"  decoding and Resiliparse: {sum(map(len, bodies)) / library / 1e6:.0f} MB of HTML per CPU-second")
    print(f"  the complexity check adds {check / library:.1%}; the costliest page is at {costliest:.1%} of its limits")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warc")
    parser.add_argument("main_text", help="JSON Lines with url and text")
    arguments = parser.parse_args()
    truth = {page.url: shingles(page.text) for page in read_pages(arguments.main_text)}
    for main_content in (False, True):
        report(arguments.warc, truth, main_content=main_content)


if __name__ == "__main__":
    main()
