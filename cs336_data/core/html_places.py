"""Where in its page's layout each passage stands: in the article, in a menu, among the comments, and so on.

The *core* is the element whose own paragraphs hold the most prose. The article is the smallest element around the core
and all others of its shape, such as further sections or posts, or a larger one if that adds much prose. Tags and class
names tell the rest, but are not believed of anything shaped like the elements around the core.
"""

import numpy as np

from cs336_data.core import html_tags as tag
from cs336_data.core import html_tree as tree
from cs336_data.core.html_tags import extend_name, look_up, name_of, table_of_names
from cs336_data.core.html_text import DESCRIBING, END, LINE, LINKED, OWNER, SIZE
from cs336_data.core.html_tree import KIND, NAME, PARENT, TRAITS, span_of
from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel

# Places on any page: none of note, a menu or footer or such, the description of an image, and a post in a thread.
UNKNOWN, IN_FRAME, IMAGE_TEXT, POST = range(4)
# On a page that seems to have an article: in it, in one that the markup also calls so, and a link or teaser in either.
INSIDE, DECLARED, LINK_INSIDE = range(4, 7)
# Then plain text elsewhere, a link to another page with its excerpt, a caption or promotion, and a reader's comment.
OUTSIDE, TEASER, BESIDE, REMARK = range(7, 11)

# Labels. A FRAME is boilerplate on any page, and an EXTRA or a COMMENT beside an article.
FRAME, EXTRA, COMMENT, FORUM, SHOP, EMBEDDED, NOTE, QUALIFIER = (1 << bit for bit in range(8))
ARTICLE, HOLDS, TITLE, TEASING, IN_ARTICLE = (1 << bit for bit in range(8, 13))
UNWANTED = FRAME | EXTRA | COMMENT
_WORDS = table_of_names(
    {
        FRAME: "breadcrumb breadcrumbs consent contentinfo cookie cookies copyright dialog footer gdpr login masthead "
        "menu modal nav navbar navigation newsletter pager pagination popup share sharing sidebar signup social "
        "subscribe subscription toolbar",
        EXTRA: "ad ads advert advertisement advertising author banner bio byline caption complementary credit credits "
        "disclaimer gallery meta popular promo recommendations recommended related sponsor sponsored tags timestamp "
        "trending",
        COMMENT: "comment commentlist comments disqus respond",
        FORUM: "answer answers discussion forum forums question thread viewtopic",
        SHOP: "product products reviews",
        ARTICLE: "article entry story",
        EMBEDDED: "embed",
        NOTE: "footnote footnotes note",
        QUALIFIER: "category has no tag with",  # What follows, as in has-sidebar, does not say what the element is.
    }
)
_TAGS = table_of_names(
    {
        FRAME: "dialog footer nav",
        EXTRA: "aside figcaption",
        ARTICLE: "article",
        HOLDS: "article aside center div footer form header main nav section td th",
    }
)
SECTION = name_of("section")
# Sizes are in bytes without spaces. A passage's *prose* is its size past SHORT_LINE, less links and descriptions.
SHORT_LINE, LONGEST_TEASER, SHORTEST_HEADLINE, LEAST_PROSE = 30, 800, 20, 150
LONGEST_NOTICE = 600
LEAST_PROSE_SHARE, LEAST_GAIN, CLUTTER_COST = 0.4, 0.3, 0.3
# Columns about a node. LABELS are its own, CLAIMED adds its ancestors', and BELIEVED has only the trusted ones. SHAPE
# hashes its tag and class. HOLDER is the nearest container, such as a <div>, that is or encloses it.
LABELS, CLAIMED, BELIEVED, SHAPE, HOLDER = range(5)
# Of a holder's own passages: bytes outside links, prose weighted by labels and unweighted (see `_find_core`), and the
# row of the longest. LAST_CHILD is the latest child that holds prose.
PLAIN, CORE_PROSE, RIVAL_PROSE, LONGEST, LAST_CHILD = range(5, 10)
# Of all within it: bytes and headlines. And of what is not unwanted: bytes, prose, and that prose less the clutter.
BYTES, HEADLINES, WANTED, PROSE, WORTH = range(10, 15)
SHAPE_SLOTS = 1024
DOT, BRACKET = b".]"


def places_of(html: Bytes, nodes: Ints, text: bytes, passages: Ints) -> bytes:
    """A place for each line of the text."""
    facts, shapes = np.zeros((len(nodes), WORTH + 1), np.int64), np.zeros(SHAPE_SLOTS, np.int64)
    prose, places = np.empty(len(passages) - 1, np.int64), np.zeros(passages[-1, LINE], np.uint8)
    _measure(np.frombuffer(text, np.uint8), nodes, passages, prose, facts)
    _label(html, nodes, _WORDS, _TAGS, facts)
    core, is_thread = _find_core(nodes, passages, prose, shapes, facts)
    inside = UNKNOWN if is_thread else _find_article(nodes, passages, prose, core, facts)
    _place(passages, prose, facts, core, is_thread, inside, places)
    return places.tobytes()


@inline
def _add_up(nodes: Ints, facts: Ints, first: int, last: int) -> None:
    for node in range(len(nodes) - 1, 0, -1):
        for column in range(first, last + 1):
            facts[nodes[node, PARENT], column] += facts[node, column]


@inline
def _is_link(passages: Ints, row: int) -> bool:
    return passages[row, LINKED] > 0.8 * passages[row, SIZE]


@inline
def _trails_off(text: Bytes, end: int) -> bool:
    end -= byte_at(text, end - 1) == BRACKET
    last = byte_at(text, end - 3) << 16 | byte_at(text, end - 2) << 8 | byte_at(text, end - 1) if end >= 3 else 0
    return last == 0xE280A6 or last == DOT * 0x010101  # noqa: SIM109


@kernel
def _measure(text: Bytes, nodes: Ints, passages: Ints, prose: Ints, facts: Ints) -> None:
    """Each passage's prose, or -1 if it ends in an ellipsis as excerpts do."""
    for row in range(len(prose)):
        owner, size, linked = passages[row, OWNER], passages[row, SIZE], passages[row, LINKED]
        own = max(0, size - 2 * linked - passages[row, DESCRIBING] - SHORT_LINE)
        prose[row] = -1 if _trails_off(text, passages[row, END]) else own
        facts[owner, BYTES] += size
        facts[owner, HEADLINES] += linked >= SHORTEST_HEADLINE and _is_link(passages, row)
    _add_up(nodes, facts, BYTES, HEADLINES)


@kernel
def _read_names(html: Bytes, value: int, words: Ints) -> tuple[int, int]:
    """The labels of an attribute's words, as in `share-bar` or `shareBar`, and a hash of its letters."""
    start, end = span_of(value)
    labels = letters = word = before = 0
    is_first, is_qualified = True, False
    for at in range(start, end + 1):
        letter = byte_at(html, at) if at < end else tag.SPACE
        is_letter = 97 <= letter | 32 <= 122
        if word and (not is_letter or letter < 97 <= before):
            label = look_up(words, word, 0)
            is_qualified |= is_first and label == QUALIFIER
            labels, word, is_first = labels if is_qualified else labels | label, 0, False
        if is_letter:
            word, letters = extend_name(word, letter), extend_name(letters, letter)
        elif letter <= tag.SPACE:
            is_first, is_qualified = True, False
        before = letter
    return labels, letters


@kernel
def _label(html: Bytes, nodes: Ints, words: Ints, tags: Ints, facts: Ints) -> None:
    facts[0, CLAIMED] = _read_names(html, nodes[0, tree.CLASS], words)[0] & FORUM
    for node in range(1, len(nodes)):
        if not facts[node, BYTES]:
            continue
        parent, name, by_tag = nodes[node, PARENT], nodes[node, NAME], look_up(tags, nodes[node, NAME], 0)
        labels = shape = 0
        for column in range(tree.CLASS, tree.ITEMTYPE + 1):
            # The id of a heading or a term, and at times a section's, is made from its text.
            if nodes[node, column] and not (column == tree.ID and (name == tree.H1 or nodes[node, KIND] == tag.ITEM)):
                found, letters = _read_names(html, nodes[node, column], words)
                labels, shape = labels | found, shape or letters * (column == tree.CLASS or name != SECTION)
        labels |= by_tag & ~HOLDS
        # An embedded post from a social site is no sharing bar, a footnote no aside, and a comment in code no reader's.
        labels &= ~(FRAME if labels & EMBEDDED else 0) & ~(FRAME | EXTRA if labels & NOTE else 0)
        labels &= ~(COMMENT if nodes[node, KIND] < tag.PARAGRAPH else 0)
        facts[node, LABELS] = labels = labels | TITLE * (nodes[node, TRAITS] & tree.TITLE > 0)
        facts[node, CLAIMED] = facts[parent, CLAIMED] | labels
        facts[node, SHAPE] = name * 1000003 + (shape or (0 if name == SECTION else facts[parent, SHAPE]))
        facts[node, HOLDER] = node if by_tag & HOLDS else facts[parent, HOLDER]


@kernel
def _find_core(nodes: Ints, passages: Ints, prose: Ints, shapes: Ints, facts: Ints) -> tuple[int, bool]:
    """The core, and whether it is a post in a thread. Also settle which labels are believed.

    Prose under a label such as `sidebar` counts for less. As labels can mislead, the *rival*, which would be the core
    without that discount, keeps its text too: labels are not believed of elements shaped like those around either.
    """
    core = rival = 0
    for row in range(len(prose)):
        holder, claimed = facts[passages[row, OWNER], HOLDER], facts[passages[row, OWNER], CLAIMED]
        facts[holder, PLAIN] += max(0, passages[row, SIZE] - passages[row, LINKED] - passages[row, DESCRIBING])
        if prose[row] > 0:
            sibling = facts[nodes[holder, PARENT], LAST_CHILD]
            if not facts[holder, CORE_PROSE] or prose[row] > prose[facts[holder, LONGEST]]:
                facts[holder, LONGEST] = row
            # Where each paragraph has an element to itself, they count together.
            if not facts[holder, CORE_PROSE] and not facts[holder, HEADLINES]:
                if sibling and facts[sibling, SHAPE] == facts[holder, SHAPE]:
                    facts[holder, CORE_PROSE] = facts[sibling, CORE_PROSE]
                facts[nodes[holder, PARENT], LAST_CHILD] = holder
            facts[holder, CORE_PROSE] += prose[row] * (1 if claimed & COMMENT else 3 if claimed & UNWANTED else 10)
            facts[holder, RIVAL_PROSE] += 0 if claimed & COMMENT else prose[row]
            core = holder if facts[holder, CORE_PROSE] > facts[core, CORE_PROSE] else core
            rival = holder if facts[holder, RIVAL_PROSE] > facts[rival, RIVAL_PROSE] else rival
    for holder in (core, rival):
        node = passages[facts[holder, LONGEST], OWNER] if facts[holder, CORE_PROSE] else 0
        while node:
            shapes[facts[node, SHAPE] % SHAPE_SLOTS], node = facts[node, SHAPE], nodes[node, PARENT]
    is_thread, is_declared = facts[core, CLAIMED] & FORUM > 0, facts[core, CLAIMED] & (ARTICLE | COMMENT) == ARTICLE
    for node in range(1, len(nodes)):
        shape = facts[node, SHAPE]
        believed = 0 if shapes[shape % SHAPE_SLOTS] == shape else facts[node, LABELS] & UNWANTED
        believed &= COMMENT if 2 * facts[node, BYTES] > facts[0, BYTES] else UNWANTED  # It may wrap the content.
        facts[node, BELIEVED] = facts[nodes[node, PARENT], BELIEVED] | believed
        is_thread |= (
            _is_like(facts, node, core) and node != core and facts[node, CLAIMED] & COMMENT > 0 and not is_declared
        )
    return core, is_thread


@inline
def _is_like(facts: Ints, node: int, core: int) -> bool:
    return facts[node, SHAPE] == facts[core, SHAPE] and facts[node, PLAIN] > 0


@inline
def _mark_within(nodes: Ints, facts: Ints, outermost: int, label: int) -> None:
    facts[outermost, BELIEVED] |= label
    for node in range(outermost + 1, len(nodes)):
        facts[node, BELIEVED] |= facts[nodes[node, PARENT], BELIEVED] & label


@kernel
def _find_article(nodes: Ints, passages: Ints, prose: Ints, core: int, facts: Ints) -> int:
    """Mark the likeliest article and the teasers outside it, and give its place, or UNKNOWN if it is little prose."""
    first = last = core
    for node in range(len(nodes)):
        if _is_like(facts, node, core) and not facts[node, BELIEVED]:
            first, last = min(first, node), max(last, node)
    while first != last:
        first, last = (nodes[first, PARENT], last) if first > last else (first, nodes[last, PARENT])
    article = around = first
    _mark_within(nodes, facts, article, IN_ARTICLE)
    for node in range(len(nodes) - 1, 0, -1):
        if node == around:
            around = nodes[node, PARENT]
        elif facts[node, HEADLINES] and facts[node, BYTES] <= LONGEST_TEASER and not facts[node, BELIEVED] & IN_ARTICLE:
            facts[node, BELIEVED] |= TEASING
    for node in range(1, len(nodes)):
        facts[node, BELIEVED] |= facts[nodes[node, PARENT], BELIEVED] & TEASING

    for row in range(len(prose)):
        owner, size, linked, own = passages[row, OWNER], passages[row, SIZE], passages[row, LINKED], max(prose[row], 0)
        if facts[owner, BELIEVED] & (UNWANTED | TEASING):
            facts[owner, WORTH] -= int(CLUTTER_COST * min(size, 100))
        else:
            facts[owner, PROSE] += own
            facts[owner, WORTH] += own - linked - (0 if own else int(CLUTTER_COST * (size - linked)))
        facts[owner, WANTED] += 0 if facts[owner, BELIEVED] & UNWANTED else size - passages[row, DESCRIBING]
    _add_up(nodes, facts, WANTED, WORTH)
    around = article
    while around:
        around = nodes[around, PARENT]
        facts[around, LABELS] |= IN_ARTICLE  # Its own paragraphs may be the article's lead.
        if facts[around, WORTH] - facts[article, WORTH] > LEAST_GAIN * facts[article, PROSE]:
            article = around
    _mark_within(nodes, facts, article, IN_ARTICLE)
    needed = max(
        LONGEST_NOTICE if facts[core, CLAIMED] & FRAME else LEAST_PROSE, LEAST_PROSE_SHARE * facts[article, WANTED]
    )
    if facts[article, PROSE] < needed or facts[core, CLAIMED] & SHOP:
        return UNKNOWN
    return DECLARED if facts[article, CLAIMED] & ARTICLE else INSIDE


@kernel
def _place(passages: Ints, prose: Ints, facts: Ints, core: int, is_thread: bool, inside: int, places: Bytes) -> None:
    for row in range(len(prose)):
        owner, place = passages[row, OWNER], UNKNOWN
        believed, holder = facts[owner, BELIEVED], facts[owner, HOLDER]
        if believed & FRAME:
            place = IN_FRAME
        elif passages[row, DESCRIBING] > 0.9 * passages[row, SIZE]:
            place = IMAGE_TEXT
        elif inside == UNKNOWN:
            place = POST if is_thread and _is_like(facts, holder, core) and not _is_link(passages, row) else UNKNOWN
        elif believed & UNWANTED:
            place = REMARK if believed & COMMENT else BESIDE
        elif facts[owner, CLAIMED] & TITLE:
            place = UNKNOWN
        elif believed & IN_ARTICLE:
            place = LINK_INSIDE if _is_link(passages, row) or believed & TEASING else inside
        elif believed & TEASING or prose[row] < 0:
            place = TEASER
        elif not (facts[holder, LABELS] & IN_ARTICLE and prose[row]):
            place = OUTSIDE
        for line in range(passages[row, LINE], passages[row + 1, LINE]):
            places[line] = place
