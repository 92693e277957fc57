"""Three of the layers start from another layer's state. Only this one also takes that same tensor
as its input."""

answer = "/south/LSTM"
