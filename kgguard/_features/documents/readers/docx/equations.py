"""Writes simple Office Math on one line."""

from collections.abc import Callable

from kgguard._features.documents.blocks import lowered, raised
from kgguard._features.documents.readers.docx.parts import Element, name, value


class NotLinear(Exception):
    """The equation holds something, such as a matrix, that one line would misstate."""


def linear(element: Element, run_text: Callable[[Element], str]) -> str:
    """The equation as text, or `NotLinear`. `run_text` gives the visible text of a run."""

    def argument(tag: str) -> str:
        return "".join(linear(each, run_text) for each in element.iterchildren("{*}" + tag))

    def grouped(tag: str) -> str:
        text = argument(tag).strip()
        return text if text.isdigit() or len(text) == 1 else f"({text})"

    tag = name(element)
    settings = element.find(f"{{*}}{tag.removeprefix('m:')}Pr")
    if tag in ("m:r", "r"):
        return run_text(element)
    if tag.endswith("Pr") or tag in ("bookmarkStart", "bookmarkEnd", "proofErr"):
        return ""
    if settings is not None and settings.find("{*}ctrlPr/{*}del") is not None:
        raise NotLinear
    match tag:
        case "m:oMath" | "m:e" | "m:num" | "m:den" | "m:sub" | "m:sup" | "m:deg" | "m:fName":
            return "".join(linear(each, run_text) for each in element)
        case "m:oMathPara":
            return "\n".join(linear(each, run_text) for each in element).strip()
        case "m:f" if value(settings, "type") != "noBar":
            return f"({grouped('num')}/{grouped('den')})"
        case "m:sSub" | "m:sSup" | "m:sSubSup":
            # Without a space, what follows would read as more of the exponent.
            return argument("e") + lowered(argument("sub")) + raised(argument("sup")) + " "
        case "m:rad" if not argument("deg"):
            return f"√({argument('e')})"
        case "m:func":
            return f"{argument('fName')} {grouped('e')}"
        case "m:d":
            inner = (linear(each, run_text) for each in element.iterchildren("{*}e"))
            joined = value(settings, "sepChr", "|")[:1].join(inner)
            return value(settings, "begChr", "(") + joined + value(settings, "endChr", ")")
    raise NotLinear
