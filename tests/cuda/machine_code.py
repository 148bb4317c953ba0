"""The instructions that a workstation's GPU would run, and the loops among them.

``python -m tests.cuda.machine_code file.kernel [CONSTANT=value ...]`` lists a kernel's loops.
"""

import re
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache
from importlib.metadata import files
from typing import NamedTuple

import pytest

from arrayclust._cuda.source import OPTIONS, program
from tests.cuda.emulator import cached

ARCHITECTURE = 89
# Conversions from and to 64-bit types are as slow as float64 arithmetic.
_FLOAT64 = r"D(ADD|MUL|FMA|SETP|MNMX|MMA)|(F2F|F2I|I2F|FRND)\S*\.[FSU]64|MUFU\S*64"
_INSTRUCTION = r"/\*[0-9a-f]{4,}\*/\s+(@\S+\s+)?(\S+?)(\s.*?)?\s*;"


class Loop(NamedTuple):
    """`places` are those of its instructions, with the ones of the loops inside it."""

    places: frozenset[int]
    opcodes: Counter

    def count(self, pattern):
        """How many opcodes, such as "LDG.E.128", start with a match of `pattern`."""
        return sum(n for opcode, n in self.opcodes.items() if re.match(pattern, opcode))

    @property
    def float64(self):
        return self.count(_FLOAT64)

    @property
    def spills(self):
        """Loads and stores of local memory, which also holds arrays that are indexed by a value."""
        return self.count("LDL|STL")

    @property
    def is_lean(self):
        """A call could hide either."""
        return not (self.float64 or self.spills or self.count("CALL"))

    def __repr__(self):
        names = Counter(opcode.split(".")[0] for opcode in self.opcodes.elements())
        return (
            f"[{min(self.places)}..{max(self.places)}] {len(self.places)} instructions, "
            f"{self.float64} float64, {self.spills} spills: {dict(names.most_common(9))}"
        )


class Kernel(NamedTuple):
    """`whole` takes in the functions that the kernel calls."""

    whole: Loop
    loops: list[Loop]
    registers: int

    def inner_loops(self, pattern):
        """The loops that hold such an opcode, and no other loop that does."""
        held = [loop for loop in self.loops if loop.count(pattern)]
        return [loop for loop in held if not any(other.places < loop.places for other in held)]

    def hot_loop(self, pattern):
        """The one of the `inner_loops` with the most such opcodes."""
        return max(self.inner_loops(pattern), key=lambda loop: loop.count(pattern))


def disassemble(kernel, **constants):
    """The `Kernel` for "file.name" and the constants, which are as `launch` takes them."""
    file, name = kernel.split(".")
    listing = _listing(program(file, tuple(constants.items())))
    (text,) = (part for part in listing.split("\t.section\t.text.") if part.startswith(name + ","))
    opcodes, sources = _flow(text)

    def loop_of(places):
        return Loop(frozenset(places), Counter(opcodes[place] for place in places))

    loops = [loop_of(body) for head in sorted(sources) if (body := _body(head, sources))]
    registers = int(re.search(r"SHI_REGISTERS=(\d+)", text)[1])
    return Kernel(loop_of(range(len(opcodes))), loops, registers)


@cache
def _listing(source):
    if sys.platform != "linux":
        pytest.skip("NVRTC and nvdisasm need Linux")
    from tests.cuda import nvrtc

    (tool,) = (path.locate() for path in files("nvidia-cuda-nvdisasm") if path.name == "nvdisasm")

    def make(path):
        path.write_bytes(nvrtc.compile_to_cubin(source, ARCHITECTURE))
        path.write_bytes(subprocess.check_output([tool, "--print-code", path]))

    inputs = source, OPTIONS, nvrtc.CUPY_OPTIONS, nvrtc.version(), ARCHITECTURE
    return cached(".sass", inputs, make).read_text()


def _flow(text):
    """The opcodes, and for each place the places that may run just before it."""
    opcodes, labels, jumps, sources = [], {}, [], defaultdict(set)
    for line in text.splitlines():
        if found := re.match(_INSTRUCTION, line.strip()):
            guard, opcode, operands = found.groups("")
            place, is_jump = len(opcodes), opcode.startswith(("BRA", "BRX"))
            # The assembler writes some long jumps as calls to a local label.
            is_jump |= opcode.startswith("CALL") and "(.L_" in operands
            opcodes.append("BRA" if is_jump else opcode)
            if is_jump:
                jumps += [(place, label) for label in re.findall(r"\.L_\w+", operands)]
            may_go_on = guard or (is_jump and "," in operands)
            if may_go_on or not (is_jump or opcode.startswith(("EXIT", "RET"))):
                sources[place + 1].add(place)
        elif line.endswith(":"):
            labels[line[:-1]] = len(opcodes)
    for place, label in jumps:
        if labels[label] != place:  # such a jump pads the end
            sources[labels[label]].add(place)
    return opcodes, dict(sources)


def _body(head, sources):
    """The natural loop of `head`: what leads back to it, and is reached only through it."""
    body = set()
    for tail in (place for place in sources[head] if place > head and place in sources):
        seen, waiting = {head, tail}, [tail]
        while waiting and min(seen) > 0:
            earlier = sources.get(waiting.pop(), set()) - seen
            seen |= earlier
            waiting += earlier
        if all(place in sources for place in seen):
            body |= seen
    return body


if __name__ == "__main__":
    settings = (setting.split("=") for setting in sys.argv[2:])
    code = disassemble(sys.argv[1], **{name: int(value) for name, value in settings})
    print(f"{code.registers} registers", code.whole, *code.loops, sep="\n")
