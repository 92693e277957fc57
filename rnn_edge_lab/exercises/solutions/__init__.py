"""One file per exercise. Each defines `answer`, and its docstring says why that works."""
