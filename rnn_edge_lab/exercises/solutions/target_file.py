"""Each rule knows how to find its cause in a graph. The file only chooses rules, narrows them with
`when`, and records how you know."""

answer = """
version = "AcmeCC 3"

[[rules]]
code = "fused-recurrent-layer"
when = { op = ["GRU"] }
grade = "observed"
source = "our own builds"

[[rules]]
code = "too-many-steps"
when = { op = ["LSTM"] }
limit = 10
grade = "observed"
source = "our own builds"
"""
