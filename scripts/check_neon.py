"""Check in arm64 machine code that the kernels' loops use NEON: ``check_neon.py MODULE.so ...``."""

import re
import subprocess
import sys
from pathlib import Path

# Each pattern matches instructions on whole vectors, and none of their scalar forms.
FLOAT64 = r"f(add|sub|mul|mla|abd|cm..)\sv\d+\.2d"
KINDS = {
    "float64": FLOAT64,
    "float32": FLOAT64.replace("2d", "4s"),
    "widening loads": r"fcvtl2?\sv\d+\.2d",
    "lane masks": r"addv\ss\d+, v\d+\.4s|addp\sd\d+, v\d+\.2d",
    "16-bit products": r"sm(ul|la)l2?\sv\d+\.4s",
    "8-bit products": r"(mla|mul|sm(ul|la)l2?)\sv\d+\.8h",
    "popcounts": r"cnt\sv\d+\.16b",
}
# Any other module must have float64 arithmetic.
EXPECTED = {
    "binning": {"float64", "widening loads"},
    "bitmaps": {"popcounts"},
    "brute_knn": {"float64", "float32", "widening loads", "lane masks"},
    "center_search": {"float64", "float32", "lane masks"},
    "dense_kmeans": {"float64", "float32", "lane masks", "16-bit products", "8-bit products"},
    "distances": {"float64", "float32", "16-bit products", "popcounts"},
    "gaussians": {"float64", "float32"},
    "joins": {"float64", "float32", "lane masks", "16-bit products"},
    "radius_search": {"float64", "lane masks", "16-bit products", "popcounts"},
    "tree_search": {"float64", "lane masks"},
    "tree_walk": {"float64", "lane masks"},
}


def loops(module: Path) -> str:
    """The instructions that lie between a conditional branch and an earlier target of it."""
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", str(module)]
    listing = subprocess.check_output(command, text=True)
    code = {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\t(.*)", listing, re.MULTILINE)}
    repeated: set[int] = set()
    for at, text in code.items():
        if branch := re.match(r"(?:b\.\w+|[ct]bn?z)\s.*?(\w+) <", text):
            repeated.update(range(int(branch[1], 16), at, 4))
    return "\n".join(code.get(at, "") for at in repeated)


def main(modules: list[Path]) -> None:
    gaps = []
    for module in modules:
        name, code = module.name.partition(".")[0], loops(module)
        found = {
            kind: n for kind, pattern in KINDS.items() if (n := len(re.findall(pattern, code)))
        }
        print(f"{name:18}", ", ".join(f"{kind} {n}" for kind, n in found.items()))
        gaps += [f"{name}: {kind}" for kind in EXPECTED.get(name, {"float64"}) - found.keys()]
    if gaps:
        sys.exit("No loop uses NEON for\n  " + "\n  ".join(sorted(gaps)))


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
