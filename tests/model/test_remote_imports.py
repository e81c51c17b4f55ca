"""The remote code's import graph, which import-linter cannot read because its modules are in no package."""

import ast
from graphlib import TopologicalSorter

from environments import ROOT

from essay_tat.checkpoints.manifest import REMOTE_CODE_FILES

REMOTE_MODULES = {name.removesuffix(".py") for name in REMOTE_CODE_FILES}
PACKAGES = {path.parent.name for path in ROOT.glob("*/__init__.py")}


def list_imported_modules(module):
    """Return the top-level name of every import in a remote module, at any nesting depth."""
    nodes = list(ast.walk(ast.parse((ROOT / f"{module}.py").read_text("utf-8"))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def test_remote_code_imports_no_project_package():
    assert "essay_tat" in PACKAGES
    for module in REMOTE_MODULES:
        assert not list_imported_modules(module) & PACKAGES, module


def test_remote_code_has_no_import_cycle():
    graph = {module: list_imported_modules(module) & REMOTE_MODULES for module in REMOTE_MODULES}
    assert list(TopologicalSorter(graph).static_order())[-1] == "modeling_tat"
