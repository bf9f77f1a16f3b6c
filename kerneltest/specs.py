"""The `name(key=value, ...)` spelling that kernels and models share."""

import ast
import re
from typing import Any

from kerneltest.errors import InputError, quoted


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    try:
        node = ast.parse(text.strip().lower(), mode="eval").body
        if isinstance(node, ast.Name):
            return node.id, {}
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.args:
            arguments = {str(item.arg): ast.literal_eval(item.value) for item in node.keywords}
            if len(arguments) == len(node.keywords):
                return node.func.id, arguments
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise InputError(f"cannot read {quoted(text)}. Write a name, or name(key=number, ...) with each key once.")


def model_path(spec: str) -> tuple[str | None, str | None]:
    """The file in a --model value, if it names one, and the function after the colon for a Python file."""
    if python := re.fullmatch(r"(.*\.py)(?::(.*))?", spec):
        return python[1], python[2] or ""
    return (None if re.match(r"\s*\w+\s*(\(.*)?$", spec) and not spec.lower().endswith(".json") else spec), None
