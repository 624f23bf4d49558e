"""IP addresses, and the numbers of versions and sections that look like them."""

from ipaddress import IPv6Address

from cs336_data.pii.patterns import Match, follows, precedes

_OCTET = r"(?: 25[0-5] | 2[0-4]\d | 1\d\d | [1-9]?\d )"
_PADDED_OCTET = r"(?: 25[0-5] | 2[0-4]\d | [01]\d\d )"
IP = rf"""
    (?=\d) (?<!\w) (?<!\w\.)
    (?: {_OCTET} (?: \. {_OCTET} ){{3}} | (?!\d+\.\d+\.000) {_PADDED_OCTET} (?: \. {_PADDED_OCTET} ){{3}} )
    (?! \w | \.\d )
"""
_NOT_AN_IP = r"""
    (?: \b(?: v|ver|versi\w{1,4}|build|release|firmware|update|patch|rev|sections?|sec|chapter|clause|paragraph|para
            |article|rule|table|figure|fig|EC )
        [.:]? \ ? ["']? | \xc2\xa7\ ? | [a-z]/ ) \Z
"""
IPV6 = rf"""
    (?<![\w.]) (?<![\da-f:]:) (?: [\da-f]{{0,4}} : ){{2,7}}
    (?: {_OCTET} (?:\.{_OCTET}){{3}} | [\da-f]{{1,4}} | (?<=::) )
    (?! \w | :[\da-f] )
"""
_IN_A_LIST_OF_PARTS = r"""
    (?: (?: versions? | \xc2\xa7 | \b(?: builds|releases|(?:sub)?sections?|chapters?|(?:sub)?clauses?|paragraphs?
            |articles?|figures?|annex|appendix|items?|steps?|requirements?|revisions?|kernel|driver|sdk|oid ) )
        [\s.:="'(]{0,4}
        (?: [\d.]{3,15} (?: ,?\ (?:and|or|to|through)\  | ,\ ? | \ ?(?:-|&|\xe2\x80\x93)\ ? ) ){0,4}
      | [=~<>]= ) \Z
"""
_END_OF_A_VERSION = r"""
    [-.+~] (?: alpha|beta|rc\d?|dev|pre|snapshot|final|release|jar|tar|tgz|zip|exe|msi|dll|rpm|deb|apk|whl|el\d )\b
"""
_NETWORK = r"""
    \b(?: ip(?:s|v4)? | addr(?:ess(?:es)?)? | dns | (?:name)?servers? | host(?:name)? | gateway | router | proxy | ping
        | resolvers? | inet | subnet | traceroute | nslookup | ssh | connect\w{0,4} | logged | blocked | traffic )\b
    | (?://|@) \Z
"""


def is_plain_ip(match: Match) -> bool:
    return not follows(_NOT_AN_IP, match)


def is_ip(match: Match) -> bool:
    """Nearly all versions and sections have four small numbers, and nearly no addresses, so those need a cue."""
    if not is_plain_ip(match) or follows(_IN_A_LIST_OF_PARTS, match, 80) or precedes(_END_OF_A_VERSION, match):
        return False
    first, second, third, last = map(int, match[0].split(b"."))
    is_small = first != 10 and max(first, second, third) <= 20 and (last <= 30 or third == 0)
    is_well_known = first == second and third == last and first in (0, 1, 8, 9) and third in (first, 4)
    return not is_small or is_well_known or follows(_NETWORK, match, 48) or precedes(r":\d{2,5}\b | /\d\d?\b", match)


def is_ipv6(match: Match) -> bool:
    """Unlike a slice such as `[2000::2]`, a name such as `Face::add`, or a key's fingerprint."""
    try:
        address = IPv6Address(match[0].decode())
    except ValueError:
        return False
    groups = [group for group in match[0].split(b":") if group]
    if len(groups) == 8:
        return max(map(len, groups)) > 2
    is_global = 0x2000 <= int(address) >> 112 < 0x4000 and len(groups) > 2
    is_local = (address.is_link_local or int(address) >> 121 == 0x7E) and len(groups) > 1
    return is_global or is_local or address.ipv4_mapped is not None
