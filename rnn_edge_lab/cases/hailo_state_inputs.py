"""An LSTM whose state goes in and out. Hailo's parser fails on it in two ways."""

from torch import Tensor, nn

from .state import Built, example_inputs, initial_state


class StateInputs(nn.Module):
    def __init__(self, state: str) -> None:
        super().__init__()
        self.state = state
        self.lstm = nn.LSTM(14, 64, batch_first=True)
        self.fc = nn.Linear(64, 1)

    def forward(self, x: Tensor, *given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, (hn, cn) = self.lstm(x, initial_state(self.lstm, self.state, x, given))
        return self.fc(hn[-1]).flatten(), hn, cn


def build(steps: int, state: str) -> Built:
    module = StateInputs(state)
    return module, example_inputs(module.lstm, state, steps), ["output", "hn", "cn"]
