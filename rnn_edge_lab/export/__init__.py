"""From a torch module to ONNX. torch is imported only when one of these is called."""

import warnings
from typing import TYPE_CHECKING, Any

import onnx

from ..errors import ExportWarning
from .options import Options

if TYPE_CHECKING:
    import torch


def export(module: "torch.nn.Module", example_inputs: Any, **options: Any) -> onnx.ModelProto:
    """Export a copy of the module in eval mode, and check the result against PyTorch.

    Options: `exporter` ("torchscript" or "dynamo"), `opset` (17), `constant_folding` (True),
    `input_names`, `output_names`, `dynamic_batch` and `dynamic_time`. The last two take True, or
    the axes as {input name: axis}. Each silent trap that is found gives an ExportWarning.
    """
    from .call import Call
    from .traps import find_traps

    call = Call(module, example_inputs, Options.of(options))
    model = call.run()
    for trap in find_traps(call, model):
        warnings.warn(trap.text, ExportWarning, stacklevel=2)
    return model


def export_code(module: "torch.nn.Module", example_inputs: Any, **options: Any) -> str:
    """The plain torch.onnx.export call that writes the same file as `export`."""
    from .call import Call

    return Call(module, example_inputs, Options.of(options)).code()
