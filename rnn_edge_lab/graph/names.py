"""A model's names and types as C can hold them."""

import re
from typing import Any

import numpy as np


def c_name(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")


def c_type(dtype: np.dtype[Any]) -> str:
    special = {"float16": "_Float16", "float32": "float", "float64": "double", "bool": "bool"}
    return special.get(dtype.name, f"{dtype.name}_t")
