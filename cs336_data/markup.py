"""Turn markup whose meaning plain text would lose into text: exponents, indices and formulas. Remove what is hidden.

Each element gets a bounded look at its surroundings, so time is linear in the page.
"""

import re
from collections.abc import Iterator
from typing import Any

Node = Any

_NOT_VOID = "script|style|title|textarea|iframe|noscript|noembed|noframes|template|select|button|label|object|video"
_SELF_CLOSED = rf"<(?P<name>{_NOT_VOID}|audio|canvas|div|span|su[bp])(?:\s[^<>]*+(?<=/)|/)>"
_HAS_SELF_CLOSED = re.compile(_SELF_CLOSED)
_SELF_CLOSED_OUTSIDE_SCRIPTS = re.compile(rf"{_SELF_CLOSED}|<script\b.*?(?:</(?i:script)|\Z)", re.DOTALL)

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
_DEEPEST_FORMULA, _NEAR, _SHORT_NODES = 40, 4, 16

_MAYBE_HIDDEN = '[hidden], [style*="none" i], [style*="hidden" i], dialog:not([open])'
_HIDING_STYLE = re.compile(r"(?i)(?:^|;)\s*+(?:display\s*+:\s*+none|visibility\s*+:\s*+hidden)\b")

# Raised letters that are just spelling: 1st, XIXe, Mme, TM.
_SPELLING = re.compile(r"(?i:st|nd|rd|th|tm|sm)|e|er|[eè]re|re|[eè]me|nde|me|lle|o|[ºª]|\W+|\[.*\]|\((?:R|TM|C)\)")
_ONE_TERM = re.compile(r"[-+−–]?\w+(?:[.,]\d+)*[-+−]?|\([^()]*\)")
_LONGEST_INDEX = 24


def with_end_tags(markup: str) -> str:
    """XHTML's `<script/>` as `<script></script>`, since an HTML parser would put the rest of the page inside it."""
    if not _HAS_SELF_CLOSED.search(markup):
        return markup
    return _SELF_CLOSED_OUTSIDE_SCRIPTS.sub(lambda tag: f"{tag[0]}</{tag['name']}>" if tag["name"] else tag[0], markup)


def rewrite_as_shown(tree: Any) -> None:
    """Change a tree of Resiliparse's in place."""
    if (body := tree.body) is None:
        return
    # Formulas come first, since their source is often hidden. A script follows the MathML that was made from it.
    for node in sorted(body.query_selector_all(_FORMULAS), key=lambda node: node.tag != "script"):
        _write_formula(node)
    _remove_hidden(body)
    for node in body.query_selector_all("sup, sub"):
        _mark_index(node)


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
    tag, children = node.tag, list(node.children)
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


def _is_hidden(node: Node) -> bool:
    if node.hasattr("hidden"):
        # A search of the page opens the first kind, and React moves the second into view as it arrives.
        return node.getattr("hidden") != "until-found" and not node.getattr("id", "").startswith("S:")
    return (node.tag == "dialog" and not node.hasattr("open")) or bool(_HIDING_STYLE.search(node.getattr("style", "")))


def _remove_hidden(body: Node) -> None:
    if not (hidden := [node for node in body.query_selector_all(_MAYBE_HIDDEN) if _is_hidden(node)]):
        return
    # Some pages hide everything until a script has run. What holds the page's one main part or heading stays.
    landmarks = (body.query_selector_all(tag) for tag in ("main", "article", "h1"))
    shown = {node for found in landmarks if len(found) == 1 for node in _ancestors(found[0], -1)}
    for node in hidden:
        if node not in shown and node.tag != "main":
            node.remove()


def _is_small(node: Node) -> bool:
    waiting, seen = [node], 0
    while waiting and seen < _SHORT_NODES:
        waiting += waiting.pop().child_nodes
        seen += 1
    return not waiting


def _mark_index(node: Node) -> None:
    """`10^6`, `x_(i+1)`, and `[3]` for a link to a footnote. Small print stays as it is."""
    text = node.text.strip() if _is_small(node) else ""
    if not 0 < len(text) <= _LONGEST_INDEX or len(re.findall(r"[^\W\d]{2,}", text)) > 2:
        return
    is_raised = node.tag == "sup"
    if is_raised and text not in ("+", "-", "−") and _SPELLING.fullmatch(text):
        return
    near = (node.first_element_child, node.parent if node.prev is None else None)
    if is_raised and any(each is not None and each.tag == "a" for each in near):
        before, after = "[", "]"
    elif _follows_something(node):
        sign = "^" if is_raised else "_"
        before, after = (sign, "") if len(text) == 1 or _ONE_TERM.fullmatch(text) else (f"{sign}(", ")")
    else:
        return
    node.prepend(_text_beside(node, before))
    node.append(_text_beside(node, after))


def _follows_something(node: Node) -> bool:
    """Unlike the number that starts a verse or a footnote."""
    is_wrapped = node.parent.tag in ("span", "i", "em", "b", "font")
    return node.prev is not None or (is_wrapped and node.parent.prev is not None)
