"""ONNX  ->  C  ->  a program for a Cortex-M4, with tools that come from pip."""

import math
import subprocess
import sys
import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from ..errors import LabError
from ..graph.load import to_ir
from ..graph.names import c_name, c_type
from ..graph.values import dtype_of, name_of, sizes

# Far more memory than a real part has, so that a model that fits none can still be measured.
FLASH, FLASH_SIZE = 0x0800_0000, 64 * 2**20
RAM, RAM_SIZE = 0x2000_0000, 16 * 2**20

_LINKER_SCRIPT = f"""\
MEMORY {{
  FLASH (rx) : ORIGIN = {FLASH:#x}, LENGTH = {FLASH_SIZE - 16:#x}
  RAM (rw) : ORIGIN = {RAM:#x}, LENGTH = {RAM_SIZE:#x}
}}
ENTRY(step)
SECTIONS {{
  .text : {{ *(.text*) *(.rodata*) *(.got*) }} > FLASH
  .data : {{ *(.data*) }} > RAM AT > FLASH
  .bss : {{ *(.bss*) *(COMMON) }} > RAM
  /DISCARD/ : {{ *(.ARM.exidx*) *(.ARM.extab*) }}
}}
"""
# With other thresholds the C calls malloc, and reads large weights from a file.
_GENERATE = """emx_onnx_cgen compile model.onnx model.c --model-name model
    --large-temp-threshold 0 --large-weight-threshold 0"""
# The musl target is for its math library only: no system call is ever made.
_COMPILE = """ziglang cc -target thumb-linux-musleabihf -mcpu=cortex_m4+vfp4d16sp -O2 -static
    -fno-stack-protector -ffunction-sections -fdata-sections -Wl,--gc-sections -Wl,-e,step
    -Wl,-T,memory.ld main.c -lm -o model.elf"""
SOURCES = ("model.c", "main.c", "memory.ld")
_PATIENCE_SECONDS = 15


def build(model: onnx.ModelProto, folder: Path) -> Path:
    """The program's `step()` reads the arrays in_0, in_1, ... and writes out_0, out_1, ..."""
    editable = to_ir(model)
    (folder / "main.c").write_text(_main(editable.graph), "ascii")
    (folder / "memory.ld").write_text(_LINKER_SCRIPT, "ascii")
    onnx.save(_anonymous(editable), folder / "model.onnx")
    _tool(_GENERATE, folder, "Generating C", "")
    _tool(_COMPILE, folder, "Compiling", " A first build, or a long graph, takes 1 to 3 minutes.")
    return folder / "model.elf"


def _main(graph: ir.Graph) -> str:
    arrays = {f"in_{index}": value for index, value in enumerate(graph.inputs)}
    arrays |= {f"out_{index}": value for index, value in enumerate(graph.outputs)}
    declarations = "".join(
        f"{c_type(dtype_of(v))} {name}[{math.prod(sizes(v))}]; /* {c_name(name_of(v))} */\n"
        for name, v in arrays.items()
    )
    call = ", ".join(f"(void *){name}" for name in arrays)
    headers = '#include <stdbool.h>\n#include <stdint.h>\n#include "model.c"\n'
    return f"{headers}\n{declarations}\nvoid step(void) {{ model({call}); }}\n"


def _anonymous(model: ir.Model) -> onnx.ModelProto:
    """The generator copies names and notes into the C, where `*/` would end a comment."""
    graphs = [model.graph, *model.graph.subgraphs()]
    values = [ir.convenience.create_value_mapping(g, include_subgraphs=False) for g in graphs]
    named: Iterable[Any] = chain(
        graphs, model.graph.all_nodes(), *(each.values() for each in values)
    )
    for index, item in enumerate(list(named)):
        item.name, item.doc_string = f"n{index}_{c_name(item.name or '')[-24:]}", None
        item.metadata_props.clear()
    opsets = [onnx.helper.make_opsetid("", model.opset_imports[""])]
    graph = ir.to_proto(model.graph)
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


def _tool(command: str, folder: Path, doing: str, why_slow: str) -> None:
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", *command.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=_PATIENCE_SECONDS)
                break
            except subprocess.TimeoutExpired:
                waited = time.monotonic() - started
                print(f"{doing} for the Cortex-M4 ({waited:.0f} s).{why_slow}", file=sys.stderr)
    if process.returncode:
        reason = " ".join(output.strip().splitlines()[-2:])[-400:]
        raise LabError(f"{doing} failed: {reason}. Try the repair for `portable`, in float32.")
