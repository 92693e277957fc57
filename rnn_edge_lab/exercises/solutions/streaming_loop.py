"""The model remembers nothing. Each call's state outputs become the next call's state inputs, and
the first call gets the stored initial values."""

from typing import Any


def answer(step: Any, states: list[Any], samples: list[Any]) -> list[Any]:
    state, outputs = {s.input: s.initial for s in states}, []
    for sample in samples:
        results = step({"x": sample, **state})
        state = {s.input: results[s.output] for s in states}
        outputs.append(results["y"])
    return outputs
