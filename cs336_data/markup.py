"""Turn markup whose meaning plain text would lose into text: exponents, indices and formulas.

Each element gets a bounded look at its surroundings, so time is linear in the page.
"""

import re
from collections.abc import Iterator
from typing import Any

Node = Any

_NOT_VOID = "script|style|title|textarea|iframe|noscript|noembed|noframes|template|select|button|label|object|video"
_SELF_CLOSED = rf"<(?P<name>{_NOT_VOID}|audio|canvas|div|span|su[bp])(?:\s[^<>]*+(?<=/)|/)>"
_HAS_SELF_CLOSED = re.compile(_SELF_CLOSED.encode())
_SELF_CLOSED_OUTSIDE_SCRIPTS = re.compile(rf"{_SELF_CLOSED}|<script\b.*?(?:</(?i:script)|\Z)".encode(), re.DOTALL)

_FORMULAS = 'math:not(math math), script[type^="math/tex" i], script[type^="math/asciimath" i]'
# What KaTeX, MediaWiki and MathJax put around a formula's source and its drawn copy.
_WRAPPER = re.compile(r"(?:^|\s)(?:katex|mwe-math-element|mjx-container|MathJax\w*|mjx-chtml|MJXc-display)(?:\s|$)")
_TEX = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "mover": "{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
    "mfrac": r"\frac{{{}}}{{{}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
}
_SEPARATORS = {"mtable": r" \\ ", "mtr": " & ", "mfenced": ", "}
_DEEPEST_FORMULA, _NEAR = 40, 4

# In text, these stand around what is raised or lowered. The last ends an index that is a link.
INDEX_MARKS = RAISED, LOWERED, END_OF_INDEX, END_OF_LINK = b"\1\2\3\4"
_INDEX = re.compile(rb"([\1\2])([^\1-\4\n\t]{1,100}+)([\3\4])")
_NOTHING_BEFORE = re.compile(rb"(?:^|\n|\t|\xe2\x80\xa2 ) *\Z")
_DEEPEST_INDEX = 3
# Raised letters that are just spelling: 1st, XIXe, Mme, TM.
_SPELLING = re.compile(r"(?i:st|nd|rd|th|tm|sm)|e|er|[eè]re|re|[eè]me|nde|me|lle|o|[ºª]|\W+|\[.*\]|\((?:R|TM|C)\)")
_ONE_TERM = re.compile(r"[-+−–]?\w+(?:[.,]\d+)*[-+−]?|\([^()]*\)")
_LONGEST_INDEX = 24


def with_end_tags(html: bytes) -> bytes:
    """XHTML's `<script/>` as `<script></script>`, since an HTML parser would put the rest of the page inside it."""
    if not _HAS_SELF_CLOSED.search(html):
        return html
    return _SELF_CLOSED_OUTSIDE_SCRIPTS.sub(lambda tag: tag[0] + (b"</%b>" % tag["name"] if tag["name"] else b""), html)


def write_formulas(tree: Any) -> None:
    """Change a tree of Resiliparse's in place. A script comes first, since it follows the MathML made from it."""
    for node in sorted(_select(tree, _FORMULAS), key=lambda node: node.tag != "script"):
        _write_formula(node)


def mark_indices(tree: Any) -> None:
    """Make the text of a tree of Resiliparse's ready for `with_indices`."""
    for node in _select(tree, "sup, sub"):
        is_link = any(each is not None and each.tag == "a" for each in (node.first_element_child, node.parent))
        node.prepend(_text_beside(node, chr(RAISED if node.tag == "sup" else LOWERED)))
        node.append(_text_beside(node, chr(END_OF_LINK if is_link else END_OF_INDEX)))


def with_indices(text: bytes) -> bytes:
    """`10^6`, `x_(i+1)`, and `[3]` for a link to a footnote, in place of their marks."""
    for _ in range(_DEEPEST_INDEX):
        if not any(mark in text for mark in INDEX_MARKS):
            return text
        text = _INDEX.sub(_written_index, text)
    return text.translate(None, INDEX_MARKS)


def _select(tree: Any, selector: str) -> list[Node]:
    # Without `values`, Resiliparse would go through the whole list for each item.
    return [] if tree.body is None else tree.body.query_selector_all(selector).values()


def _ancestors(node: Node, most: int) -> Iterator[Node]:
    while most and (node := node.parent_element) is not None:
        most -= 1
        yield node


def _text_beside(node: Node, text: str) -> Node:
    return node.owner_document.create_text_node(text)


def _is_wrapper(node: Node) -> bool:
    return _WRAPPER.search(f"{node.tag} {node.getattr('class', '')}") is not None


def _write_formula(node: Node) -> None:
    if node.tag == "script":
        source, is_block, outermost = node.text, "display" in node.getattr("type"), node
        while (drawn := node.prev_element) is not None and _is_wrapper(drawn):
            drawn.remove()
    else:
        source, is_block = node.getattr("alttext", "") or _as_tex(node), node.getattr("display", "") == "block"
        outermost = [node, *filter(_is_wrapper, _ancestors(node, _NEAR))][-1]
    source = " ".join(source.split())
    if source.startswith(r"{\displaystyle ") and source.endswith("}"):
        source = source.removeprefix(r"{\displaystyle ")[:-1].strip()
    if source and outermost.parent is not None:
        outermost.replace_with(_text_beside(node, f" $${source}$$ " if is_block else f"${source}$"))


def _as_tex(node: Node, depth: int = 0) -> str:
    """The TeX that MathML carries, or else the nearest to what it draws."""
    tag, children = node.tag, node.children.values()
    if tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    if not children or depth == _DEEPEST_FORMULA or tag == "mtext":
        return node.text if tag == "mtext" else node.text.strip()
    for child in children:
        if child.tag == "annotation" and "tex" in child.getattr("encoding", "").lower().replace("text", ""):
            return child.text
    parts = [_as_tex(child, depth + 1) for child in children]
    if tag in _TEX and len(parts) == (3 if tag in ("msubsup", "munderover") else 2):
        grouped = parts if tag in ("mfrac", "mroot") else [part if len(part) == 1 else f"{{{part}}}" for part in parts]
        return _TEX[tag].format(*grouped)
    joined = _SEPARATORS.get(tag, "").join(parts)
    return rf"\sqrt{{{joined}}}" if tag == "msqrt" else f"({joined})" if tag == "mfenced" else joined


def _written_index(match: re.Match[bytes]) -> bytes:
    """Small print stays as it is, and so does the number that starts a verse or a footnote."""
    text, is_raised = match[2].decode().strip(), match[1][0] == RAISED
    if not 0 < len(text) <= _LONGEST_INDEX or len(re.findall(r"[^\W\d]{2,}", text)) > 2:
        return match[2]
    if is_raised and text not in ("+", "-", "−") and _SPELLING.fullmatch(text):
        return match[2]
    if is_raised and match[3][0] == END_OF_LINK:
        written = f"[{text}]"
    elif _NOTHING_BEFORE.search(match.string, max(match.start() - 40, 0), match.start()):
        return match[2]
    else:
        written = ("^" if is_raised else "_") + (text if len(text) == 1 or _ONE_TERM.fullmatch(text) else f"({text})")
    return match[2].replace(text.encode(), written.encode(), 1)
