"""NVIDIA's compilers accept every kernel, and make of it what was meant. No driver is needed."""

import functools
import re
import shutil
import subprocess

import pytest
from hostshim.kernels import kernel_names

from lodserve.ops.cuda.sources import KERNELS, MODULES, OPTIONS, Module

FILES = sorted(path.name for path in KERNELS.glob("*.cu"))


@functools.cache
def compiled(module, architecture):
    """NVRTC's log, PTX and machine code, with the options that CuPy adds to ours."""
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    options = [*OPTIONS, "-ftz=true", "--device-as-default-execution-space"]
    program = nvrtc.createProgram(module.source, f"{module}.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch={architecture}", *options])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    else:
        ptx = nvrtc.getPTX(program).decode()
        return nvrtc.getProgramLog(program), ptx, nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("module", MODULES, ids=str)
def test_nvrtc_compiles_without_a_warning(module, architecture):
    log, _, binary = compiled(module, architecture)
    assert not log
    names = kernel_names(module.source)
    assert names
    assert all(f".text.{name}\0".encode() in binary for name in names)


def test_the_only_atomic_is_an_integer_counter():
    atomics = {
        (module.file, operation)
        for module in MODULES
        for operation in re.findall(
            r"\b(?:atom|red)\.\S*?(\w+\.\w+)\s", compiled(module, "sm_90")[1]
        )
    }
    assert atomics == {("resident", "add.u64")}


@pytest.mark.parametrize(
    ("module", "kernels"),
    [
        (Module("rows", "unsigned", 4), "gather_rows gather_runs gather_ends gather_context"),
        (Module("segments", "float", 4, "Sum"), "reduce_rows reduce_indexed_rows"),
        (Module("segments", "float", 4, "Max"), "reduce_rows reduce_indexed_rows"),
        (Module("windows", "float", 4, "Sum"), "reduce_windows"),
        (Module("windows", "float", 4, "Max"), "reduce_windows"),
        (Module("pointwise", "float", 4), "activate depthwise"),
    ],
    ids=lambda each: str(each) if isinstance(each, Module) else "",
)
def test_aligned_rows_move_16_bytes_at_a_time(module, kernels):
    bodies = dict(body.split("(", 1) for body in compiled(module, "sm_90")[1].split(".entry ")[1:])
    for kernel in kernels.split():
        accesses = re.findall(r"\b(ld|st)\.global\S*?(\.v\d)?\.[bfsu]32\s", bodies[kernel])
        one_weight_a_row = {("ld", "")} if kernel == "reduce_indexed_rows" else set()
        assert set(accesses) == {("ld", ".v4"), ("st", ".v4")} | one_weight_a_row


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on the PATH")
@pytest.mark.parametrize("file", FILES)
def test_nvcc_compiles_a_file_alone_with_everything_in_registers(file, tmp_path):
    command = ["nvcc", "-cubin", "-arch=sm_90", "-Werror=all-warnings", "--resource-usage"]
    done = subprocess.run(
        [*command, KERNELS / file, "-o", tmp_path / "out"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"(\d+) bytes stack frame", done.stderr)) == {"0"}


def test_every_file_is_a_module():
    assert sorted({f"{module.file}.cu" for module in MODULES}) == FILES
