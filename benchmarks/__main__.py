"""Times pfg_jax beside PyTorch, or shows what it would launch on an H100."""

import argparse
import os
from pathlib import Path

from pfg_jax.ownership import check_file_replaceable


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="only PFGNet's taxibj rows, and without torch.compile")
    add("--only", nargs="+", default=[""], metavar="WORD", help="rows whose name starts with one of these")
    add("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    add("--implementation", default="auto", choices=["auto", "xla", "triton"])
    add("--chart", type=Path, help="also draw the times into this PNG file")
    add(
        "--compile-only",
        action="store_true",
        help="time nothing; needs the cuda extra, but no GPU or PyTorch",
    )
    add("--largest", type=int, default=0, metavar="N", help="with --compile-only: list each row's N largest")
    flags = parser.parse_args()
    if flags.chart:
        check_file_replaceable(flags.chart)
    if flags.compile_only:  # A cached program would hide its kernels.
        os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    from benchmarks.rows import ROWS

    words = ["taxibj"] if flags.quick else flags.only
    if not (names := [name for name in ROWS if name.startswith(tuple(words))]):
        parser.error(f"no such row; choose from {', '.join(ROWS)}")
    if flags.compile_only:
        from benchmarks.compiling import compile_only

        compile_only(names, flags.implementation, flags.largest)
    else:
        from benchmarks.comparing import compare

        compare(names, not (flags.quick or flags.no_compile), flags.implementation, flags.chart)


if __name__ == "__main__":
    main()
