"""Weigh where the markup puts each line together with what the main-text model makes of its text."""

import numpy as np

from cs336_data.core import html_places as place
from cs336_data.core.kernels import Bytes, Floats, Ints
from cs336_data.text import Texts

# What each place adds to a line's log odds: on most pages, and where the model agrees that there is one article.
EVIDENCE = {
    place.UNKNOWN: (0, 0),
    place.IN_FRAME: (-2, -5),
    place.IMAGE_TEXT: (-2, -5),
    place.POST: (1.5, 1.5),
    place.INSIDE: (0, 1.5),
    place.LINK_INSIDE: (0, -1.5),
    place.OUTSIDE: (0, -2),
    place.TEASER: (0, -4),
    place.BESIDE: (0, -4),
}
# It agrees if the text that it expects in these places, so weighted, adds up to more than nothing.
SUPPORT = {place.INSIDE: 1, place.OUTSIDE: -1.5, place.TEASER: -0.45, place.LINK_INSIDE: -0.45}
LEAST_INSIDE = 0.5
"""A line inside counts as at least this likely there, since the model knows few languages well."""
MOST_DOUBT = 0.02


def places_by_line(places: Texts, offsets: Ints) -> Bytes:
    """Nothing is known of a page that has no markup, or whose lines an earlier step has changed in number."""
    counts, found = np.diff(offsets), np.full(offsets[-1], place.UNKNOWN, np.uint8)
    fits = places.sizes == counts
    found[np.repeat(fits, counts)] = places.take(fits).pack().data
    return found


def with_evidence(probabilities: Floats, places: Bytes, sizes: Ints, offsets: Ints) -> Floats:
    """A page in which the model finds no content stays empty."""
    kinds, pages = range(len(EVIDENCE)), np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    expected = np.maximum(probabilities, LEAST_INSIDE * (places == place.INSIDE)) * sizes
    support = np.array([SUPPORT.get(kind, 0) for kind in kinds])[places] * expected
    agrees = np.bincount(pages, support)[pages] > 0
    factors = np.exp([EVIDENCE[kind] for kind in kinds])[places, agrees.astype(np.intp)]
    bounded = np.minimum(probabilities, 1 - MOST_DOUBT)
    return np.where(factors == 1, probabilities, factors * bounded / (factors * bounded + 1 - bounded))
