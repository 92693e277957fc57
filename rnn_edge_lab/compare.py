"""Run two runners over the same stream, and see how far they drift apart."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .graph.feeds import Feed
from .graph.infer import Array
from .graph.load import Model, opened
from .graph.states import Stream, stream_of
from .render import Shown
from .run import feeds_for, make_runner, require_runner
from .runners import Runner
from .runners.steps import run_steps, single_steps, stacked

if TYPE_CHECKING:
    from .render.plots import Plot


@dataclass(frozen=True, repr=False, eq=False)
class Drift(Shown):
    """`expected` and `got` hold each output at every call, with the calls along axis 0."""

    on: str
    against: str
    expected: Feed
    got: Feed
    cost: dict[str, Any]

    @property
    def errors(self) -> dict[str, Array]:
        """For each output, the largest absolute error at each call."""
        gaps = {name: np.abs(self.got[name].astype(float) - a) for name, a in self.expected.items()}
        return {name: gap.reshape(len(gap), -1).max(axis=1) for name, gap in gaps.items()}

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """For each output, the figures that ST's validation prints, and the largest error."""
        return {name: _metrics(array, self.got[name]) for name, array in self.expected.items()}

    def plot(self) -> "Plot":
        from .render.plots import drift_figure

        return drift_figure(self)


def compare(
    model: Model,
    inputs: Any,
    on: str = "int8",
    against: str = "onnxruntime",
    *,
    calibration: Any = None,
    reset_state: bool = False,
) -> Drift:
    """A step model is called once per time step; any other model once per sample.

    Each runner carries its own state. With `reset_state`, `on` loses it between calls.
    """
    require_runner(on)
    require_runner(against)
    with opened(model) as proto:
        feeds, stream = feeds_for(proto, inputs), stream_of(proto)
        reference, tried = (make_runner(proto, name, feeds, calibration) for name in (against, on))
        expected = _every_call(reference, feeds, stream, False)
        return Drift(
            on, against, expected, _every_call(tried, feeds, stream, reset_state), tried.cost
        )


def _every_call(runner: Runner, feeds: list[Feed], stream: Stream, reset: bool) -> Feed:
    streams = [single_steps(feed, stream) for feed in feeds]
    if not stream.time_axes:  # each sample is one step of a single stream
        streams = [feeds]
    calls = [got for steps in streams for _, got in run_steps(runner, steps, stream, reset)]
    return stacked(calls)


def _metrics(expected: Array, got: Array) -> dict[str, float]:
    expected, got = expected.astype(float).ravel(), got.astype(float).ravel()
    error, norm, tiny = expected - got, np.linalg.norm, np.finfo(np.float32).tiny
    figures = {
        "rmse": np.sqrt(np.mean(error**2)),
        "mae": np.abs(error).mean(),
        "l2r": norm(error) / (norm(expected) + tiny),
        "mean": error.mean(),
        "std": error.std(),
        "nse": 1 - np.mean(error**2) / (expected.var() + tiny),
        "cos": (expected @ got + tiny) / (norm(expected) * norm(got) + tiny),
        "max": np.abs(error).max(),
    }
    return {name: float(value) for name, value in figures.items()}
