"""Synthetic pages on two topics, for tests of selection."""

import random

PLAIN = {"recipe": "tokenize-only", "workers": 1}
SHARED = "the a of and in to with was is for on by from that new old long small first many day year people place"
TOPICS = {
    "sea": "ship harbour sail wave tide anchor captain coast storm island deck whale net reef port crew mast bay",
    "farm": "barn wheat tractor sheep field harvest fence cow orchard hay plough seed goat soil mill hen corn pig",
}


def pages_about(topic, count, *, seed=0):
    rng, words = random.Random(f"{topic} {seed}"), f"{SHARED} {TOPICS[topic]}".split()
    return [
        "\n".join(
            " ".join(rng.choices(words, k=rng.randint(14, 30))).capitalize() + "." for _ in range(rng.randint(4, 8))
        )
        for _ in range(count)
    ]
