"""Times a user's project that vendors Sampan, as it is built again after an edit. scripts/bench runs this.

It touches the source, and takes the processor time of `cmake --build`, linking included, at -O2 and without ccache. The
release's headers, today's headers and sampan::compiled take turns. The library's time is that of the first build with
sampan::compiled, less one rebuild. Sizes are of the stripped programs; LibTorch's also need its shared libraries.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import release

PROGRAMS = release.ROOT / "bench/programs"
TORCH = Path(sysconfig.get_path("platlib")) / "torch"
LIBTORCH = f"""
target_include_directories(program SYSTEM PRIVATE "{TORCH}/include" "{TORCH}/include/torch/csrc/api/include")
target_link_libraries(program PRIVATE "{TORCH}/lib/libtorch_cpu.so" "{TORCH}/lib/libc10.so")
target_compile_features(program PRIVATE cxx_std_20)
"""


def processor_seconds(*command: object) -> float:
    before = sum(os.times()[2:4])
    result = subprocess.run(list(map(str, command)), env=os.environ | {"CCACHE_DISABLE": "1"}, capture_output=True)
    if result.returncode != 0:
        sys.exit(f"{(result.stdout + result.stderr).decode()}error: this failed: {' '.join(map(str, command))}")
    return sum(os.times()[2:4]) - before


def vendoring(tree: Path, source: Path, *more: str) -> str:
    """CMake's lines for a program that links the targets whose headers it includes."""
    targets = {"sampan", *re.findall(r"#include <sampan/(io|text|vision)\b", source.read_text()), *more}
    libraries = " ".join(f"sampan::{target}" for target in sorted(targets))
    return f'add_subdirectory("{tree}" sampan)\ntarget_link_libraries(program PRIVATE {libraries})\n'


@dataclass
class Project:
    folder: Path
    source: Path
    linking: str

    def configure(self) -> None:
        self.folder.mkdir()
        shutil.copyfile(self.source, self.folder / "main.cpp")
        start = "cmake_minimum_required(VERSION 3.21)\nproject(user CXX)\nadd_executable(program main.cpp)\n"
        (self.folder / "CMakeLists.txt").write_text(start + self.linking)
        flags = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2", "-DSAMPAN_CUDA=OFF"]
        processor_seconds("cmake", "-S", self.folder, "-B", self.folder / "build", *flags)

    def rebuild(self) -> float:
        (self.folder / "main.cpp").touch()
        return processor_seconds("cmake", "--build", self.folder / "build")

    def try_program(self) -> int:
        """Gives its stripped size. It must run, and the losses that one of ours prints must fall."""
        program = self.folder / "stripped"
        subprocess.run(["strip", "-o", program, self.folder / "build/program"], check=True)
        printed = subprocess.run([program], cwd=self.folder, stdout=subprocess.PIPE, check=True).stdout.split()
        if self.source.parent == PROGRAMS and not float(printed[-1]) < float(printed[0]):
            sys.exit(f"error: {self.source.name} learns nothing: its losses are {printed}")
        return program.stat().st_size


def measure(source: Path, folder: Path, options: argparse.Namespace) -> None:
    projects = {
        "the release": Project(folder / "release", source, vendoring(release.source_tree(), source)),
        "the headers": Project(folder / "headers", source, vendoring(release.ROOT, source)),
        "sampan::compiled": Project(folder / "compiled", source, vendoring(release.ROOT, source, "compiled")),
    }
    if options.libtorch and (twin := source.with_stem(f"{source.stem}_libtorch")).exists():
        projects["LibTorch"] = Project(folder / "libtorch", twin, LIBTORCH)
    for project in projects.values():
        project.configure()
    # The others have nothing to build but the program.
    first_build = projects["sampan::compiled"].rebuild()
    rounds = [{way: project.rebuild() for way, project in projects.items()} for _ in range(options.rounds)]
    seconds = {way: statistics.median(each[way] for each in rounds) for way in projects}
    for way, project in projects.items():
        shares = [each[way] / each["the release"] for each in rounds]
        share = f"{statistics.median(shares):.2f} ({min(shares):.2f}-{max(shares):.2f})"
        print(f"{source.stem:16}{way:26}{seconds[way]:8.1f}{project.try_program() / 1e6:7.2f}  {share}")
    library = first_build - seconds["sampan::compiled"]
    print(f"{source.stem:16}{'its library, once':26}{library:8.1f}{'':7}  {library / seconds['the release']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--libtorch", action="store_true", help="also a program's twin, NAME_libtorch.cpp")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for source in options.programs:
        if not source.is_file():
            parser.error(f"there is no file {source}")
    print(f"{'':42}{'seconds':>8}{'MB':>7}  share of the release's time")
    for source in options.programs:
        with tempfile.TemporaryDirectory() as folder:
            measure(source.resolve(), Path(folder), options)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
