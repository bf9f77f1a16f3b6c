import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# A module may import its own part, and the parts of later layers.
LAYERS = [
    {"__init__", "__main__"},
    {"cli", "api"},
    {"gate"},
    {"run"},
    {"report"},
    {"io", "methods"},
    {"ordering", "history"},
    {"models", "nulls"},
    {"statistics"},
    {"features"},
    {"data"},
    {"commands"},
    {"settings"},
    {"result", "writing", "specs", "values", "progress", "temporary", "spelling"},
    {"viewing"},
    {"errors"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def imports(path):
    tree = ast.parse(path.read_bytes())
    if path.stem == "viewing":
        # It names a DataFrame and a Figure, for type checkers only.
        tree.body = [node for node in tree.body if not isinstance(node, ast.If)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for path in (ROOT / "kerneltest").rglob("*.py"):
        part = path.relative_to(ROOT / "kerneltest").parts[0].removesuffix(".py")
        for name in imports(path):
            package, _, target = name.partition(".")
            target = target.partition(".")[0]
            if package == "kerneltest" and target in DEPTH:
                assert target == part or DEPTH[target] > DEPTH[part], f"{path} imports {name}"
            elif DEPTH[part] >= DEPTH["commands"]:
                assert package in sys.stdlib_module_names, f"{path} imports {name}"
            elif part in ("methods", "ordering", "history", "models", "nulls", "statistics", "features", "data"):
                assert package not in ("pandas", "pyarrow", "click", "rich") and (
                    target != "stats" or path.stem in ("adapter", "cumulative")
                ), f"{path} imports {name}"


def test_every_random_stream_has_a_name():
    sources = {path.name: path.read_text("utf-8") for path in (ROOT / "kerneltest").rglob("*.py")}
    # The docstrings of api.py and gram.py hold examples, and a plot's jitter is no part of a result.
    assert {name for name, text in sources.items() if "default_rng" in text} == {
        "streams.py",
        "api.py",
        "axes.py",
        "gram.py",
    }
