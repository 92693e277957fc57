"""Every array has one row of values per direction. W and R stack four gates of `hidden` rows, and
B holds the four gates' biases for W and then those for R."""


def answer(features: int, hidden: int) -> list[tuple[int, ...]]:
    return [(1, 4 * hidden, features), (1, 4 * hidden, hidden), (1, 8 * hidden)]
