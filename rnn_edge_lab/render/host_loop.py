"""The code that a host needs around a step model: feed the state in, and keep what comes out."""

import math

import onnx

from ..graph.names import c_name, c_type
from ..graph.states import METADATA_KEY, stream_of


def python_loop(model: onnx.ModelProto) -> str:
    carried = {state.input for state in stream_of(model).states}
    fresh = [value.name for value in model.graph.input if value.name not in carried]
    samples = [f"sample{index or ''}" for index in range(len(fresh))]
    feed = "".join(f"{name!r}: {sample}, " for name, sample in zip(fresh, samples, strict=True))
    return f"""\
import json, numpy as np, onnxruntime

session = onnxruntime.InferenceSession("step.onnx")
names = [output.name for output in session.get_outputs()]
pairs = json.loads(session.get_modelmeta().custom_metadata_map[{METADATA_KEY!r}])["states"]
state = {{p["input"]: np.full(p["shape"], p["initial"], p["dtype"]) for p in pairs}}
for {", ".join(samples) or "_"} in sensor:
    results = dict(zip(names, session.run(None, {{{feed}**state}})))
    state = {{p["input"]: results[p["output"]] for p in pairs}}  # the model's only memory"""


def c_loop(model: onnx.ModelProto) -> str:
    states = stream_of(model).states
    starts = {state.input: state.initial for state in states}
    ends = {"in": model.graph.input, "out": model.graph.output}
    arrays = {
        (side, value.name): (f"{side}{index}_{c_name(value.name)[:32]}", value.type.tensor_type)
        for side, values in ends.items()
        for index, value in enumerate(values)
    }
    lines = ["#include <stdbool.h>", "#include <stdint.h>", "#include <string.h>", ""]
    for (side, name), (array, tensor) in arrays.items():
        kind = c_type(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        size = math.prod(each.dim_value for each in tensor.shape.dim)
        start = starts.get(name) if side == "in" else None
        numbers = ", ".join(map(str, start.ravel())) if start is not None and start.any() else ""
        lines.append(f"static {kind} {array}[{size}]{f' = {{{numbers}}}' * bool(numbers)};")
    fresh = [array for (side, n), (array, _) in arrays.items() if side == "in" and n not in starts]
    lines += [
        "",
        f"void on_sample(void) {{  /* after filling {', '.join(fresh)} */",
        f"    model({', '.join(f'(void *){array}' for array, _ in arrays.values())});",
    ]
    for state in states:
        before, after = arrays["in", state.input][0], arrays["out", state.output][0]
        lines.append(f"    memcpy({before}, {after}, sizeof {before});")
    return "\n".join([*lines, "}"])
