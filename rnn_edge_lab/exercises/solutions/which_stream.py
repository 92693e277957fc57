"""A works on each step by itself, and C reads the newest step. B needs every output of the window,
and D's backward half needs steps that have not arrived."""

answer = {"A": True, "B": False, "C": True, "D": False}
