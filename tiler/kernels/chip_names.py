"""Says what is wrong with a name that is no chip's.

Real chips' names differ by one character, and a tiling for more cores than the chip has can hang
it. So a name is suggested only for a plain typo, and never just because it is the nearest.
"""

import re

from cost_models.socs import FAMILIES, SOCS
from tiler.errors import InvalidRequest, shown

_ASK = "`npu-smi info` shows yours"
# Patterns are matched against a name's lower-case letters and digits, with no "Ascend".
_UNSUPPORTED = {
    r"910(a|proa|prob|premiuma)?": "a first-generation 910",
    r"310p.*": "a 310P",
    r"310b.*": "a 310B",
    r"310": "a first-generation 310",
}
_FAMILIES = {
    r"910b.*|(atlas)?a2": "ascend910b",
    r"91093.*|910c.*|(atlas)?a3": "ascend910_93",
    r"950pr.*": "ascend950pr",
    r"950dt.*": "ascend950dt",
    r"950.*|(atlas)?a5": "ascend950",
}


def _bare(name: str) -> str:
    """Without punctuation, or any spelling of the word "Ascend"."""
    return re.sub(r"^a[scend]{3,6}", "", re.sub(r"[^a-z0-9]", "", name[:100].lower()))


_BY_BARE_NAME = {_bare(name): name for name in SOCS}


def no_such_chip(name: object) -> InvalidRequest:
    return InvalidRequest("soc", f"{shown(name)} {_problem(_bare(str(name)))}")


def _problem(bare: str) -> str:
    supported = f"The families that are supported: {', '.join(FAMILIES)} (see `tiler socs`)"
    if meant := _before_the_slip(bare):
        return f"is unknown. Did you mean {meant!r}?"
    for pattern, chip in _UNSUPPORTED.items():
        if re.fullmatch(pattern, bare):
            return (
                f"is {chip}, which is not supported: its cores, memories and instructions differ "
                f"from those that tiler models. {supported}"
            )
    for pattern, family in _FAMILIES.items():
        if re.fullmatch(pattern, bare):
            chips = ", ".join(name for name in SOCS if name.lower().startswith(family))
            if bare in (_bare(family), "910c") or not bare[0].isdigit():
                return f"is the family {family}, whose chips differ in cores. {_ASK}: {chips}"
            return (
                f"is not a known chip of the family {family}, whose chips differ in cores, so "
                f"another's tiling may not run on it. The known ones: {chips}"
            )
    return f"is unknown. {supported}"


def _before_the_slip(bare: str) -> str | None:
    """A slip is in the punctuation, an O for a 0, or a key that was pressed twice."""
    text = bare.replace("o", "0")
    undoubled = (text[:i] + text[i + 1 :] for i in range(1, len(text)) if text[i] == text[i - 1])
    return next((_BY_BARE_NAME[t] for t in (text, *undoubled) if t in _BY_BARE_NAME), None)
