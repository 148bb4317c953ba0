"""Compiles CUDA source as CuPy would, with no driver and no GPU."""

import re

from cuda.bindings import nvrtc

from arrayclust._cuda.source import OPTIONS

ARCHITECTURES = (75, 80, 90)
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")


class CompileError(AssertionError):
    pass


def version():
    return nvrtc.nvrtcVersion()[1:]


def _output(program, size_of, fill):
    buffer = b" " * size_of(program)[1]
    fill(program, buffer)
    return buffer


def _compile(source, architecture, size_of, fill):
    options = [*OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileError(log.decode().rstrip("\0"))
        return _output(program, size_of, fill)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_to_ptx(source, architecture):
    """A real target runs the assembler too, which checks inline PTX and shared memory's size."""
    ptx = _compile(source, architecture, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    return ptx.decode().rstrip("\0")


def compile_to_cubin(source, architecture):
    return _compile(source, architecture, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)


def parameter_widths(ptx):
    """For each kernel, the number of bytes in each parameter."""
    return {
        name: [
            int(bits) // 8 * int(count or 1)
            for bits, count in re.findall(r"\.[busf](\d+) [^,\[]*(?:\[(\d+)\])?", parameters)
        ]
        for name, parameters in re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.DOTALL)
    }
