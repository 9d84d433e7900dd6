"""A pattern's generated search as a shared library, built once and kept on disk."""

import hashlib
import json
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import cost_models
from tiler.emit.pattern import Pattern
from tiler.emit.sampling import check_samples
from tiler.io.compiler import BuildError, cache_folder, shared_library
from tiler.kernels.registry import is_built_in

FLAGS = ("-O2", "-fvisibility=hidden", "-fno-exceptions")

# Each function reads the sizes from the start of `words`, and writes its result over them.
_EXPORTS = """
#define TILER_EXPORT extern "C" __attribute__((visibility("default")))

TILER_EXPORT const char* tiler_about() {{ return {about}; }}

TILER_EXPORT int tiler_tile(uint64_t* words)
{{
    TilerLaunch launch;
    tiling_data data;
    if (!tiling(reinterpret_cast<int64_t*>(words), &launch, &data)) return 0;
    words[0] = launch.block_dim;
    words[1] = launch.tiling_key;
    words[2] = launch.workspace_bytes;
    words[3] = launch.schedule_mode;
    std::memcpy(words + 4, &data, sizeof data);
    return 1;
}}

TILER_EXPORT void tiler_search(int64_t* words)
{{
    const tiling_search::Best best = tiling_search::search(words);
    std::memcpy(words, &best, sizeof best);
}}
"""


def library_of(pattern: Pattern) -> Path:
    try:
        return _library_of(pattern)
    except OSError as error:
        advice = "name a folder that you can write to in TILER_CACHE"
        raise BuildError(f"cannot keep builds in {cache_folder()}: {error}; {advice}") from None


def _library_of(pattern: Pattern) -> Path:
    """A built-in kernel's source is kept too, since tracing it again would be the slowest part.

    Another kernel may read any file, so it is traced each time, and checked when its code is new.
    """
    kernel, folder = pattern.request.kernel, cache_folder() / "sources"
    if is_built_in(kernel):
        chip = repr(vars(pattern.request.soc))
        kept = folder / _digest(json.dumps(pattern.to_dict()), chip, _own_source())
        if not kept.exists():
            _keep(kept, _source(pattern))
        return shared_library(kept.read_text(encoding="ascii"), FLAGS)
    source = _source(pattern)
    if not (passed := folder / _digest(source, kernel.source_digest, _own_source())).exists():
        check_samples(pattern)
        _keep(passed, "")
    return shared_library(source, FLAGS)


def _source(pattern: Pattern) -> str:
    # Imported here, since loading a cached build would take twice as long with them.
    from tiler.emit.frame import header
    from tiler.emit.function import generate

    struct, functions, body, _, branches = generate(pattern)
    about = {
        "data_bytes": struct.size,
        "branches": [[each.taken, [choice.name for choice in each.choices]] for each in branches],
    }
    text = header("tiling", pattern, struct, body, (), functions)
    literal = "".join(f"\\{byte:03o}" for byte in json.dumps(about).encode())
    return "#define TILER_HIDE_STRUCT_NAMES\n" + text + _EXPORTS.format(about=f'"{literal}"')


def _keep(path: Path, text: str) -> None:
    """Whole or not at all, since other threads and processes may be reading or writing it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", encoding="ascii", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)


@cache
def _own_source() -> str:
    """A digest of the code that a built-in kernel's C++ comes from."""
    package = Path(__file__).parent.parent
    names = "emit", "ir", "kernels", "machine", "modelling", "search", "solver"
    folders = [package / name for name in names]
    digest = hashlib.sha256()
    for folder in (*folders, Path(cost_models.__file__).parent):
        for file in sorted([*folder.rglob("*.py"), *folder.glob("*.h")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]
