"""The model as C on an emulated Cortex-M4. Every result is compared with onnxruntime's."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..errors import LabError, Refused
from ..files import write_whole
from ..graph.analysis import Analysis
from ..graph.feeds import Feed
from ..graph.load import to_ir
from ..graph.values import name_of
from . import firmware, missing_extra
from .difference import allowed_error, errors_by_output
from .ort import OnnxRuntime

# Flash and RAM in KiB, from ST's device data. The last four have newer cores that run M4 code.
PARTS = {
    "STM32F401RE": (512, 96),
    "STM32L476RG": (1024, 128),
    "STM32U585AI": (2048, 786),
    "STM32H563ZI": (2048, 640),
    "STM32H723ZG": (1024, 564),
    "STM32H743ZI": (2048, 864),
}
_ROUNDING_LEVELS = 3  # in int8, a float error in the last bit can tip a value to the next level


class CortexM4:
    def __init__(
        self, model: onnx.ModelProto, keep_c: str | os.PathLike[str] | None = None
    ) -> None:
        if not all(map(find_spec, ("emx_onnx_cgen", "ziglang", "unicorn", "elftools"))):
            raise missing_extra("cortex-m4")
        from .emulator import Core

        self._reference = OnnxRuntime(model)
        self._graph = Analysis(to_ir(model))
        with tempfile.TemporaryDirectory() as folder:
            self._core = Core(firmware.build(model, Path(folder)))
            if keep_c is not None:
                _keep(Path(folder), Path(keep_c))
        self.cost: dict[str, Any] = {}

    def __call__(self, feed: Feed) -> Feed:
        expected = self._reference(feed)
        for index, value in enumerate(self._graph.inputs):
            self._core.write(f"in_{index}", feed[name_of(value)].tobytes())
        if self.cost:
            self._core.step()
        else:
            self._measure()
        got = {
            name: np.frombuffer(self._core.read(f"out_{index}", a.nbytes), a.dtype).reshape(a.shape)
            for index, (name, a) in enumerate(expected.items())
        }
        for name, error in errors_by_output(expected, got).items():
            if error > allowed_error(expected[name]) + self._rounding(name):
                raise self._generator_bug(name, error)
            self.cost["max_abs_error"] = max(self.cost["max_abs_error"], error)
        return got

    def _measure(self) -> None:
        instructions, ram = self._core.measured_step()
        flash = self._core.flash_bytes
        fits = [part for part, (f, r) in PARTS.items() if flash <= f * 1024 and ram <= r * 1024]
        self.cost = {"flash_bytes": flash, "ram_bytes": ram, "instructions": instructions}
        self.cost |= {"fits": fits, "max_abs_error": 0.0}

    def _rounding(self, output: str) -> float:
        nodes = self._graph.find("QuantizeLinear")
        if not nodes:
            return 0
        value = next(each for each in self._graph.model.graph.outputs if each.name == output)
        flow = self._graph.ancestors(value)
        last = [node for node in nodes if node.outputs[0] in flow][-1:]
        scales = [self._graph.constant(node.inputs[1]) for node in last]
        return _ROUNDING_LEVELS * max((float(s.max()) for s in scales if s is not None), default=0)

    def _generator_bug(self, output: str, error: float) -> Refused:
        backward = [n.node.name for n in self._graph.layers if n.direction != "forward"]
        known = (
            f" It stores the backward steps of {backward[0]!r} in the wrong order."
            if backward
            else ""
        )
        return Refused(
            f"Output {output!r} differs from onnxruntime's by {error:.3g}. That is a bug in the "
            f"code generator emx-onnx-cgen, not a limit of the Cortex-M4.{known} Repair the model "
            "for `portable` and run that."
        )


def _keep(built: Path, folder: Path) -> None:
    sources = {folder / name: (built / name).read_bytes() for name in firmware.SOURCES}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in sources.items():
            if path.exists() and path.read_bytes() != content:
                raise LabError(f"{path} exists and would be overwritten. Name a new folder.")
    except OSError as error:
        raise LabError(f"Cannot use {folder}: {error.strerror}. Name another folder.") from None
    for path, content in sources.items():
        write_whole(path, content)
