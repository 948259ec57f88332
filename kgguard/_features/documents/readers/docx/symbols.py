"""Characters set in symbol fonts, where the code for "³" is shown as "≥"."""

# Stands for something visible that cannot be given, so that its sentence does not read as whole.
GAP = "[…]"

_SYMBOL = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x20)),
    **dict(enumerate("‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x60)),
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…", 0xA0)),
    **dict(enumerate("ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xC0)),
}
_WINGDINGS = {
    **dict(zip(b" JKLlnopqrux", " ☺😐☹●■☐☐❑☐◆☒", strict=True)),
    **dict(zip(b"\x9f\xa7\xa8\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xf0", "•▪☐➢←→↑↓←→⇨", strict=True)),
    **dict(enumerate("✗✓☒☑", 0xFB)),
}
_FONTS: dict[str, dict[int, str]] = {
    "symbol": _SYMBOL,
    "wingdings": _WINGDINGS,
    "wingdings 2": dict(zip(b" OPQRST\xa3", " ✗✓☒☑☒☒☐", strict=True)),
    "wingdings 3": {0x20: " "},
    "webdings": dict(zip(b" acr", " ✓☐✗", strict=True)),
}


def symbol(code: int, font: str) -> str:
    """The character that a font shows for a code, or `GAP`."""
    table = _FONTS.get(font.lower())
    # Word stores a symbol font's codes either as they are, or moved into the private use area.
    if table is not None and (code < 0x100 or 0xF000 <= code < 0xF100):
        return table.get(code & 0xFF, GAP)
    return chr(code) if 0x20 <= code <= 0x10FFFF and chr(code).isprintable() else GAP


def shown(text: str, font: str) -> str:
    """A run's text as its font shows it."""
    if font.lower() in _FONTS:
        return "".join(each if each.isspace() else symbol(ord(each), font) for each in text)
    if text.isascii():
        return text
    return "".join(GAP if "\uf000" <= each <= "\uf0ff" else each for each in text)
