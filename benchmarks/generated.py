"""Compiles generated headers into one program that answers sizes from stdin, and times itself."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

STRICT = ("-std=c++17", "-Wall", "-Wextra", "-Werror")
SANITIZED = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")

_MAIN = """
#include <chrono>
#include <cstdio>
#include <string>

template <typename Data>
int serve(bool (*function)(const int64_t*, TilerLaunch*, Data*), int count, int repeats)
{
    for (long long size = 0;;) {
        int64_t dims[64];
        for (int i = 0; i < count; ++i) {
            if (std::scanf("%lld", &size) != 1) return 0;
            dims[i] = size;
        }
        TilerLaunch launch{};
        Data data;
        std::memset(&data, 0xAB, sizeof data);
        bool (*volatile call)(const int64_t*, TilerLaunch*, Data*) = function;
        bool found = false;
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < repeats; ++i) found = call(dims, &launch, &data);
        const auto stop = std::chrono::steady_clock::now();
        const std::chrono::duration<double, std::micro> took = stop - start;
        std::printf("%f %d %u %llu %llu %u ", took.count() / repeats, found, launch.block_dim,
                    (unsigned long long)launch.tiling_key,
                    (unsigned long long)launch.workspace_bytes, launch.schedule_mode);
        for (size_t i = 0; i < sizeof data; ++i) std::printf("%02x", ((unsigned char*)&data)[i]);
        std::printf("\\n");
    }
}

int main(int, char** argv)
{
    const std::string name = argv[1];
    const int count = std::stoi(argv[2]), repeats = std::stoi(argv[3]);
"""


class Reply(NamedTuple):
    time_us: float
    answer: dict[str, int | str] | None  # the launch values and `data`, under an answer's keys


def build(headers: Mapping[str, str], folder: Path, flags: Sequence[str]) -> Path:
    """`headers` maps each function's name to its header."""
    for name, text in headers.items():
        (folder / f"{name}.h").write_text(text)
    includes = "".join(f'#include "{name}.h"\n' for name in [*headers, *headers])
    calls = "".join(
        f'if (name == "{name}") return serve({name}, count, repeats);\n' for name in headers
    )
    (folder / "main.cpp").write_text(f"{includes}{_MAIN}{calls}return 1;\n}}\n")
    subprocess.run(["g++", *STRICT, *flags, "main.cpp", "-o", "main"], cwd=folder, check=True)
    return folder / "main"


def ask(program: Path, name: str, sizes: Sequence[Sequence[int]], repeats: int = 1) -> list[Reply]:
    lines = "\n".join(" ".join(map(str, dims)) for dims in sizes)
    command = [str(program), name, str(len(sizes[0])), str(repeats)]
    replies = []
    for line in subprocess.check_output(command, input=lines, text=True).splitlines():
        time_us, found, *launch, data = line.split()
        keys = ("block_dim", "tiling_key", "workspace_bytes", "schedule_mode")
        answer: dict[str, int | str] = dict(zip(keys, map(int, launch), strict=True))
        replies.append(Reply(float(time_us), answer | {"data": data} if found == "1" else None))
    return replies
