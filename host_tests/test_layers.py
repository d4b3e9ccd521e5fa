import ast
from pathlib import Path

import ralph_hil

PACKAGE = Path(ralph_hil.__file__).parent
LAYERS = (
    "__main__ cli pytest_plugin testing demo onboarding report loop backlog agents workspace gate bench frames sim "
    "config sandbox process interrupts storage textfile errors __init__"
)


def layer(name):
    return LAYERS.split().index("process" if name.startswith("process") else name)


def test_imports_run_downward():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {node.module}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ralph_hil.")
        if layer(node.module.split(".")[1]) < layer(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert upward == []
