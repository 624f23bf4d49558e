"""Weigh where the markup puts each line together with what the main-text model makes of its text."""

import numpy as np

from cs336_data.core import html_places as place
from cs336_data.core.kernels import Bytes, Floats, Ints
from cs336_data.text import Texts

# For each place: what it adds to a line's log odds on most pages, what it adds if the model confirms the article that
# the markup suggests, and its vote on that. Each line's vote is multiplied by its size and its probability of being
# main text, and a positive sum confirms the article.
EVIDENCE = {
    place.UNKNOWN: (0, 0, 0),
    place.IN_FRAME: (-2, -5, 0),
    place.IMAGE_TEXT: (-2, -5, 0),
    place.POST: (1.5, 1.5, 0),
    place.DECLARED: (0, 1.5, 2.5),
    place.INSIDE: (0, 1.5, 1),
    place.LINK_INSIDE: (0, -1.5, -0.45),
    place.OUTSIDE: (0, -2, -1.5),
    place.TEASER: (0, -4, -0.45),
    place.BESIDE: (0, -4, -0.45),
    place.REMARK: (-1, -4, 0),
}
LEAST_EXPECTED = 0.5
"""In that sum, the least probability of a line in the article, since the model knows few languages well."""
LEAST_DOUBT = 0.02
"""Probabilities stay this far below 1, so that the markup can still cut a page that the model takes for clean."""


def places_by_line(places: Texts, offsets: Ints) -> Bytes:
    """Nothing is known of a page that has no markup, or whose lines an earlier step has changed in number."""
    counts, found = np.diff(offsets), np.full(offsets[-1], place.UNKNOWN, np.uint8)
    fits = places.sizes == counts
    found[np.repeat(fits, counts)] = places.take(fits).pack().data
    return found


def with_evidence(probabilities: Floats, places: Bytes, sizes: Ints, offsets: Ints) -> Floats:
    """A page in which the model finds no content stays empty."""
    table = np.array([EVIDENCE[each] for each in range(len(EVIDENCE))])
    pages, say = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), table[places, 2]
    agrees = np.bincount(pages, say * sizes * np.maximum(probabilities, LEAST_EXPECTED * (say > 0)))[pages] > 0
    factors, bounded = np.exp(table)[places, agrees.astype(np.intp)], np.minimum(probabilities, 1 - LEAST_DOUBT)
    return np.where(factors == 1, probabilities, factors * bounded / (factors * bounded + 1 - bounded))
