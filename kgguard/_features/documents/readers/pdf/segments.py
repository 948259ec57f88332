"""Joins a page's words into segments, with their superscripts, bullets and checkboxes."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import groupby, pairwise
from math import dist

from kgguard._features.documents.blocks import lowered
from kgguard._features.documents.readers.pdf.model import END, RAISE, Rect, Segment, Tag, rows
from kgguard._features.documents.readers.pdf.objects import Graphics
from kgguard._features.documents.readers.pdf.visibility import Word

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# TeX's older fonts draw an accent as a character of its own, before its letter.
_ACCENTS = dict(zip("¨´ˆ˜ˇ˚¸", "\u0308\u0301\u0302\u0303\u030c\u030a\u0327", strict=True))
_ACCENTED = re.compile(f"([{''.join(_ACCENTS)}])([aeiouyncszrAEIOUNCSZı])")


def join(words: list[Word], drawn: Graphics, tags: dict[int, Tag]) -> list[Segment]:
    """The visible text, parted at each wide gap and each upright rule."""
    walls = sorted(rule for rule in drawn.rules if rule.bottom - rule.top > rule.right - rule.left)
    # Where a file has its own spaces, a gap without one is a tab or the edge of a cell.
    spaces = [
        b.typed_space
        for a, b in pairwise(words)
        if 0.2 < (b.left - a.right) / max(b.style.size, 1) < 0.5
    ]
    has_spaces = sum(spaces) > 0.95 * len(spaces)
    # A cross typed into a box is the box's tick.
    words = [w for w in words if len(w.text) != 1 or not _in_checkbox(w, drawn)]
    runs: list[list[Word]] = []
    for word in words:
        same_tag = runs and tags.get(runs[-1][-1].owner) == tags.get(word.owner)
        if same_tag and _follows(runs[-1], word, walls, has_spaces):
            runs[-1].append(word)
        else:
            runs.append([word])
    colours = Counter(word.style.colour for word in words if word.text)
    ink = max(colours, key=colours.__getitem__, default=())
    ordered = enumerate(_rejoined(runs))
    found = [_segment(run, at, tags, ink) for at, run in ordered if any(w.text for w in run)]
    return found + _drawn_markers(found, drawn)


def _in_checkbox(word: Word, drawn: Graphics) -> bool:
    x, y = (word.left + word.right) / 2, word.baseline - 0.3 * word.style.size
    return word.text in "xX✓✔✗✘" and any(
        box.left < x < box.right and box.top < y < box.bottom for box, _ in drawn.fields
    )


def _level(a: Word, b: Word) -> bool:
    small, large = sorted((a.style.size, b.style.size))
    return abs(a.baseline - b.baseline) < 0.56 * large and small > 0.4 * large


def _follows(run: list[Word], word: Word, walls: list[Rect], has_spaces: bool) -> bool:
    last = run[-1]
    size = max(last.style.size, word.style.size)
    gap = word.left - last.right
    if gap < 0 and _RIGHT_TO_LEFT.search(last.text + word.text):
        gap = min(abs(last.left - word.right), abs(min(each.left for each in run) - word.right))
    widest = 1.5 if word.typed_space else 0.2 if has_spaces else 0.85
    if len(run) == 1 and last.style.size < 0.8 * size and last.baseline < word.baseline - 1:
        # A footnote's mark may be set off from the note.
        widest = 1.5
    if not (_level(last, word) and -0.6 * size < gap < widest * size):
        return False
    near = walls[bisect_left(walls, (last.right - 1.5,)) : bisect_right(walls, (word.left + 0.5,))]
    return not any(wall.top < word.baseline - 0.3 * size < wall.bottom for wall in near)


def _rejoined(runs: list[list[Word]]) -> list[list[Word]]:
    """A superscript may be drawn apart from its line, and must not become a line of its own."""
    ends: dict[int, list[list[Word]]] = {}
    for run in sorted(runs, key=lambda run: run[0].left):
        first = run[0]
        for host in (h for x in range(-2, 3) for h in ends.get(round(first.left) + x, ())):
            last = host[-1]
            if _level(last, first) and -1 < first.left - last.right < 0.12 * first.style.size:
                first.spaced = False
                host += run
                run.clear()
                ends.setdefault(round(host[-1].right), []).append(host)
                break
        else:
            ends.setdefault(round(run[-1].right), []).append(run)
    return [run for run in runs if run]


def _segment(run: list[Word], order: int, tags: dict[int, Tag], ink: tuple[int, ...]) -> Segment:
    seen = [word for word in run if word.text]
    sizes = {word.style.size for word in seen}
    main = seen[len(seen) // 2]
    if len(sizes) > 1 or seen[0].baseline != seen[-1].baseline or main.baseline != seen[0].baseline:
        main = _main_word(seen)
    parts: list[str] = []
    previous: Word | None = None
    for shift, group in groupby(_in_reading_order(run), lambda word: _shift(word, main)):
        text = ""
        for word in group:
            if previous and _spaced(previous, word):
                text += " "
            if not word.blacked_out:
                text += word.text
            elif not (previous and previous.blacked_out):
                # Without a mark, the words on each side would read as a whole sentence.
                text += "[redacted]"
            previous = word
        if shift > 0 and (bare := text.strip()):
            text = text.replace(bare, f"{RAISE}{bare}{END}")
        parts.append(lowered(text) if shift < 0 else text)
    text = " ".join("".join(parts).split())
    if not text.isascii():
        text = _ACCENTED.sub(lambda m: m[2].replace("ı", "i") + _ACCENTS[m[1]], text)
        text = unicodedata.normalize("NFC", text)
    plain = [w for w in seen if any(map(str.isalpha, w.text)) and not _shift(w, main)] or seen
    return Segment(
        text,
        min(word.left for word in run),
        max(word.right for word in run),
        main.baseline,
        main.style.size,
        order,
        all(word.style.bold for word in plain),
        all(w.style.italic or w.underlined or dist(w.style.colour, ink) > 90 for w in plain),
        all(word.style.monospace for word in plain),
        main.shaded,
        tags.get(main.owner),
    )


def _main_word(seen: list[Word]) -> Word:
    """A word of the size and baseline that the others are raised or lowered from."""
    groups: dict[tuple[float, int], list[Word]] = {}
    for word in seen:
        groups.setdefault((word.style.size, round(word.baseline)), []).append(word)
    lengths = {key: sum(len(word.text) for word in group) for key, group in groups.items()}
    longest = max(lengths.values())
    return groups[max(lengths, key=lambda k: (lengths[k] > longest / 5, k[0], lengths[k]))][0]


def _shift(word: Word, main: Word) -> int:
    rise = (main.baseline - word.baseline) / main.style.size
    if -0.07 < rise < 0.18 or not word.text or word.style.size > main.style.size:
        return 0
    return 1 if rise > 0 else -1 if word.style.size < main.style.size or rise < -0.18 else 0


def _spaced(before: Word, word: Word) -> bool:
    gap = max(word.left - before.right, before.left - word.right)
    size = max(word.style.size, before.style.size)
    if word.typed_space or gap > 0.17 * size:
        return True
    # PDFium infers a line break wherever the baseline moves.
    return word.spaced and abs(word.baseline - before.baseline) < 0.05 * size


def _in_reading_order(run: list[Word]) -> list[Word]:
    backward = len(_RIGHT_TO_LEFT.findall(text := "".join(word.text for word in run)))
    if 2 * backward <= sum(map(str.isalpha, text)):
        return run
    ordered: list[Word] = []
    from_right = sorted(run, key=lambda word: -word.left)
    for latin, group in groupby(from_right, lambda word: word.text[:1].isascii()):
        ordered += list(group)[:: -1 if latin else 1]
    return ordered


def _drawn_markers(found: list[Segment], drawn: Graphics) -> list[Segment]:
    shapes = [(box, "☑" if ticked else "☐") for box, ticked in drawn.fields]
    shapes += [(dot, "•") for dot in drawn.dots]
    text_rows = rows(found) if shapes else []
    baselines = [row[0].baseline for row in text_rows]
    markers: list[Segment] = []
    taken: set[tuple[int, int]] = set()
    for box, sign in shapes:
        middle = (box.top + box.bottom) / 2
        at = bisect_left(baselines, middle - 1)
        row = [each for near in text_rows[at : at + 3] for each in near if each.top - 1 < middle]
        after = [each for each in row if each.left >= box.right - 1]
        if not row or (sign == "•" and not after):
            continue
        text = min(after or row, key=lambda each: abs(each.left - box.right))
        inside = any(each.left < box.left and box.right < each.right for each in row)
        if sign == "•" and (inside or text.left - box.right > 2.5 * text.size):
            continue
        # One box is often drawn twice, as a fill and as a border.
        if not any((text.order, round(box.left) + x) in taken for x in range(-4, 5)):
            taken.add((text.order, round(box.left)))
            set_as = text.baseline, text.size, text.order
            markers.append(Segment(sign, box.left, box.right, *set_as, tag=text.tag))
    return markers
