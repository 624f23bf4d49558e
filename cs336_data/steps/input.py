"""What a run says of the records that never reach a step."""

from cs336_data.steps.base.step import EMPTY, INPUT, Reason, Step


class Input(Step):
    """Read the inputs, and leave out the records that have no text."""

    name = INPUT
    reasons = {
        EMPTY: Reason("it holds no text"),
        "too_large": Reason("its record is over the size limit"),
        "http_status": Reason("the server answered with an error or a redirect"),
        "not_html": Reason("it is not HTML"),
        "undecodable": Reason("its body could not be decoded"),
        "binary": Reason("it is a binary file"),
        "not_utf8": Reason("it is not in UTF-8, and could not be kept byte for byte"),
        "html_too_complex": Reason("its HTML would take too long to parse"),
    }
