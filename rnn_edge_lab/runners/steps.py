"""The host's loop: call a step model once per time step and carry its state."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..errors import LabError
from ..graph.feeds import Feed
from ..graph.states import Stream


def single_steps(feed: Feed, stream: Stream) -> list[Feed]:
    """Cut a feed along its time axes."""
    axes = {name: axis for name, axis in stream.time_axes.items() if name in feed}
    lengths = {feed[name].shape[axis] for name, axis in axes.items()} or {1}
    if len(lengths) > 1:
        raise LabError(f"The inputs {list(axes)} differ in length. Give each the same steps.")
    return [
        feed | {name: feed[name].take([step], axis) for name, axis in axes.items()}
        for step in range(lengths.pop())
    ]


def run_steps(
    call: Callable[[Feed], Feed], steps: Sequence[Feed], stream: Stream, reset: bool = False
) -> Iterator[tuple[Feed, Feed]]:
    """Each call's inputs and outputs. The first step may bring its own starting state."""
    state = {each.input: steps[0].get(each.input, each.initial) for each in stream.states}
    for step in steps:
        feed = step | state
        outputs = call(feed)
        yield feed, outputs
        if not reset:
            state = {each.input: outputs[each.output] for each in stream.states}


def run_window(call: Callable[[Feed], Feed], feed: Feed, stream: Stream) -> Feed:
    """What the window model gives: all steps of outputs with a time axis, the last of others."""
    calls = [outputs for _, outputs in run_steps(call, single_steps(feed, stream), stream)]
    return {
        name: np.concatenate([each[name] for each in calls], stream.time_axes[name])
        if name in stream.time_axes
        else last
        for name, last in calls[-1].items()
    }


def stacked(calls: Sequence[Feed]) -> Feed:
    """The outputs of several calls, with the calls along a new first axis."""
    if len({tuple(array.shape for array in call.values()) for call in calls}) > 1:
        raise LabError("The samples give outputs of different shapes. Run each by itself.")
    return {name: np.stack([call[name] for call in calls]) for name in calls[0]}
