"""Taking evidence packs apart, and putting them together again."""

import io
import warnings
import zipfile


def members(pack):
    with zipfile.ZipFile(pack) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(pairs, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(out, "w", method) as archive:
        for name, data in pairs:
            archive.writestr(name, data)
    return out.getvalue()


def rezipped(pack, changes):
    """A member that is changed to None is left out."""
    return zipped(pair for pair in {**members(pack), **changes}.items() if pair[1] is not None)
