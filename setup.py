"""Extension modules only; everything else is in pyproject.toml."""

import gc
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from Cython.Build import cythonize
from numpy._core._multiarray_umath import __cpu_features__
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

EXT = Path("arrayclust/_ext")
GENERATED = Path("build/cython")
PRELUDE = "core/prelude.hpp"
SHARED = "arrayclust._ext._cyutility"
# Contraction would make a float64 distance round differently on each instruction set.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
# gcc 12 raises these inside its own intrinsics, and in Cython's support code.
FLAGS += [f"-Wno-{x}" for x in ("uninitialized", "maybe-uninitialized", "unused-function")]
FLAGS += ["-Wno-unknown-warning-option"]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = AVX2
    INSTRUCTION_SETS["avx512"] = [*AVX2, *(f"-mavx512{x}" for x in ("f", "dq", "bw", "vl", "vnni"))]
CHECKED = bool(os.environ.get("ARRAYCLUST_BOUNDSCHECK"))
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "autotestdict": False,
    "show_performance_hints": False,
}
# In Cython's output: what unpacks arguments or fills a type's slot, and helpers for Python objects.
WRAPPER = re.compile(r"\bstatic (?=[\w\s*]*__pyx_(pw|tp)_\w+\()")
HELPER = re.compile(r"\bstatic (CYTHON_INLINE )?(?=[\w\s*]*\b__Pyx_\w+\([\w\s*,]*PyObject)")


def chosen_sets() -> list[str]:
    """The instruction sets that ``ARRAYCLUST_BUILD`` asks for."""
    names = list(INSTRUCTION_SETS)
    runs = {"baseline": True, "avx2": __cpu_features__["AVX2"]}
    runs["avx512"] = __cpu_features__["AVX512VNNI"]
    choices = {
        # Runs on any processor, and none that has AVX2 falls back to the baseline.
        "portable": [name for name in names if name != "avx512" or runs[name]],
        "native": [name for name in names if runs[name]][-1:],
        "all": names,
        **{name: [name] for name in names},
    }
    choice = os.environ.get("ARRAYCLUST_BUILD") or "portable"
    if choice not in choices:
        sys.exit(f"ARRAYCLUST_BUILD={choice} is none of: {', '.join(choices)}.")
    return choices[choice]


def with_progress(task: str, steps: Iterable, total: int) -> Iterator:
    """Count the steps: in one line on a terminal, and by fifths in a log."""
    for done, step in enumerate(steps, 1):
        if sys.stdout.isatty():
            print(f"\r{task} {done}/{total}", end="\n" * (done == total), flush=True)
        elif 5 * done % total < 5:
            print(f"{task} {done}/{total}", flush=True)
        yield step


@cache
def headers(source: Path) -> frozenset[str]:
    """Our headers that `source` includes, directly or not."""
    names = re.findall(r'^ *#include "(.+\.hpp)"', source.read_text("utf-8"), re.MULTILINE)
    return frozenset().union(*({str(EXT / name), *headers(EXT / name)} for name in names))


def spare_the_optimizer(generated: Path) -> None:
    """Mark the glue to Python, which is slow to optimize and holds none of our loops."""
    text = generated.read_text("utf-8")
    if "UNOPTIMIZED" not in text:
        marked = HELPER.sub("static NOT_INLINED ", WRAPPER.sub("static UNOPTIMIZED ", text))
        generated.write_text(marked, "utf-8")


def translate(module: Extension) -> Extension:
    """Run Cython. Memoryview support code goes into one module that all the others share."""
    [translated] = cythonize(
        [module],
        build_dir=str(GENERATED),
        shared_utility_qualified_name=SHARED,
        compiler_directives=DIRECTIVES,
        quiet=True,
    )
    if module.name != SHARED:
        generated = Path(translated.sources[0])
        spare_the_optimizer(generated)
        translated.depends = sorted({str(EXT / PRELUDE), *headers(generated)})
    return translated


def extension(name: str, source: Path, flags: list[str], depends: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        include_dirs=[str(EXT)],
        extra_compile_args=[*FLAGS, *flags],
        depends=depends,
        language="c++",
    )


def per_instruction_set(module: Extension) -> list[Extension]:
    """One module per instruction set: in a common one, the linker would mix their templates."""
    # A Python file of the same name marks the SIMD modules. It forwards to the build in use.
    if not Path(*module.name.split(".")).with_suffix(".py").exists():
        return [module]
    source = Path(module.sources[0])
    builds = []
    for name in chosen_sets():
        # A source file of its own gives each build an object file of its own.
        alias = source.with_stem(f"{source.stem}_{name}")
        if not alias.exists():
            alias.write_text(f'#include "{source.name}"\n')
        target = f"arrayclust._ext.{name}.{source.stem}"
        depends = [str(source), *module.depends]
        builds.append(extension(target, alias, INSTRUCTION_SETS[name], depends))
    return builds


def extensions() -> list[Extension]:
    shared = Extension(SHARED, [str(EXT / "_cyutility.c")], extra_compile_args=["-O1", "-g0"])
    # The longest come first, so that the cores finish together.
    sources = sorted(EXT.rglob("*.pyx"), key=lambda source: (-source.stat().st_size, source))
    modules = [shared, *(extension(".".join(s.with_suffix("").parts), s, [], []) for s in sources)]
    translated = list(with_progress("Cythonizing", map(translate, modules), len(modules)))
    # Cython copies some headers beside its output, where they would shadow later edits.
    for copy in GENERATED.rglob("*.hpp"):
        copy.unlink(missing_ok=True)
    return [build for module in translated for build in per_instruction_set(module)]


class BuildExtensions(build_ext):
    def run(self) -> None:
        # A build that is no longer kept up to date must be neither imported nor packed.
        for name in INSTRUCTION_SETS.keys() - chosen_sets():
            pattern = Path(self.get_ext_fullpath(f"arrayclust._ext.{name}.*"))
            for leftover in pattern.parent.glob(pattern.name):
                leftover.unlink()
        super().run()

    def build_extensions(self) -> None:
        stale = [module for module in self.extensions if self.force or self.is_stale(module)]
        scratch = Path(self.build_temp, "precompiled")
        shutil.rmtree(scratch, ignore_errors=True)
        for name, flags in INSTRUCTION_SETS.items():
            alike = [module for module in stale if module.extra_compile_args == FLAGS + flags]
            # Only gcc has a use for it, and it costs as much as it saves on four modules.
            if len(alike) > 4 and self.plat_name.startswith("linux"):
                self.precompile_prelude(FLAGS + flags, scratch / name)
            for module in alike:
                module.include_dirs = [str(scratch / name), *module.include_dirs]
                module.extra_compile_args = [*module.extra_compile_args, "-include", PRELUDE]
        with ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool:
            list(with_progress("Compiling", pool.map(self.build_extension, stale), len(stale)))
        shutil.rmtree(scratch, ignore_errors=True)

    def is_stale(self, module: Extension) -> bool:
        return newer_group(module.sources + module.depends, self.get_ext_fullpath(module.name))

    def precompile_prelude(self, flags: list[str], folder: Path) -> None:
        """gcc reads ``name.gch`` in place of a header if it comes first on the search path."""
        source = folder / "prelude.cpp"
        (folder / PRELUDE).parent.mkdir(parents=True)
        shutil.copy(EXT / PRELUDE, source)
        [compiled] = self.compiler.compile(
            [str(source)], str(folder), extra_preargs=["-x", "c++-header"], extra_postargs=flags
        )
        shutil.move(compiled, folder / f"{PRELUDE}.gch")


class BuildForWindows(BuildExtensions):
    """Uses the clang in the ziglang package, whichever other compiler is installed.

    MSVC lacks the vector extensions that the kernels are written in, and MinGW's gcc does not
    align the stack for them.
    """

    def run(self) -> None:
        if not (package := find_spec("ziglang")):
            sys.exit(
                "On Windows arrayclust is compiled by the ziglang package, since MSVC cannot "
                "build it. Install without --no-build-isolation, or `pip install ziglang` first."
            )
        zig = Path(package.origin).with_name("zig").as_posix()
        processor = "aarch64" if self.plat_name == "win-arm64" else "x86_64"
        # Python 3.11 defines MS_WIN64 for MSVC alone, and on other systems passes -fwrapv itself.
        flags = f"-target {processor}-windows-gnu -DMS_WIN64= -D_USE_MATH_DEFINES -fwrapv"
        os.environ.update(CC=f'"{zig}" cc {flags}', CXX=f'"{zig}" c++ {flags}')
        self.compiler = "mingw32"
        super().run()
        for import_library in Path(self.build_lib).rglob("*.lib"):
            import_library.unlink()

    def get_export_symbols(self, module: Extension) -> None:
        """The source marks its export. The builds of one module would race to write a list."""


if __name__ == "__main__":
    is_windows = sysconfig.get_platform().startswith("win")
    gc.set_threshold(100_000)  # Cython would spend a quarter of its time in collections
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": BuildForWindows if is_windows else BuildExtensions},
    )
