"""Which names C and C++ leave to us."""

import re

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype
default delete do double dynamic_cast else enum explicit export extern false float for friend goto
if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
protected public register reinterpret_cast requires restrict return short signed sizeof static
static_assert static_cast struct switch template this thread_local throw true try typedef typeid
typename typeof union unsigned using virtual void volatile while xor xor_eq
"""
# g++ defines the first three itself; the rest come with the usual standard headers.
_MACROS = "linux unix i386 assert offsetof errno stdin stdout stderr NULL EOF NAN INFINITY"
_WORDS = frozenset(_KEYWORDS.split() + _MACROS.split())
_FAMILIES = (
    r"(u?int(\d+|max|ptr)|char\d+|wchar|size|ptrdiff)_t"
    r"|(U?INT\w*|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX|WIDTH|C)"
    r"|_[A-Z]\w*|__\w*"
)


def is_reserved(name: str) -> bool:
    return name in _WORDS or bool(re.fullmatch(_FAMILIES, name))


def in_c(path: str) -> str:
    """A struct's or a member's name, or a path of them, with `_` after each reserved word."""
    return re.sub(r"[A-Za-z_]\w*", lambda word: _free(word[0]), path)


def _free(name: str) -> str:
    """`default_` gets one too, or it could clash with what `default` becomes."""
    return f"{name}_" if is_reserved(name.rstrip("_")) else name
