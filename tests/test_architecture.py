"""The direction of imports, and that a step's names stay in its own file."""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

import cs336_data
from cs336_data import Recipe

PACKAGE = Path(cs336_data.__file__).parent
FILES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
# A module may import from its own level and from those before it. Any other file at the top is a primitive.
LEVELS = [
    ["core"],
    ["primitives", "classifier", "judges", "core.assets"],  # It checks a model that it has fetched by reading it.
    ["formats"],
    ["selection", "web", "demo", "classifier.training_set"],
    ["generation"],
    ["steps.base"],
    ["steps"],
    ["pipeline"],
    ["report"],
    ["job", "compare", "forecast"],
    ["cli", "__main__"],
]


def imports_of(module):
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
        else:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        yield from (name.removeprefix("cs336_data.") for name in names if name.startswith("cs336_data."))


def level_of(module):
    if module.startswith("engine."):
        return 1
    named = [
        (len(name), at) for at, level in enumerate(LEVELS) for name in level if f"{module}.".startswith(f"{name}.")
    ]
    return max(named, default=(0, 1))[1]


def test_imports_point_one_way():
    pairs = [(module, imported) for module in FILES for imported in imports_of(module)]
    assert len(pairs) > 500
    assert [pair for pair in pairs if level_of(pair[1]) > level_of(pair[0])] == []
    assert {imported.split(".")[0] for module, imported in pairs if module.startswith("engine.")} == {"core", "engine"}


def test_no_module_spells_the_name_of_anothers_step_or_column():
    # These are also ordinary words, or the roles of models, so only their columns are looked for.
    words, wrong = {"url", "language", "quality", "spam"}, []
    for step in Recipe().built_in_steps():
        names = {f"{step.name}_{column}" for column in step.declaration()["columns"]} | {step.name} - words
        pattern = re.compile("|".join(rf"^{name}$" if name == step.name else rf"\b{name}\b" for name in names) or "$^.")
        for module, path in FILES.items():
            if module != "pipeline.recipe" and path != Path(inspect.getfile(type(step))):  # The list names them all.
                wrong += [(module, text) for text in strings_in(path) if pattern.search(text)]
    assert wrong == []


@cache
def strings_in(path):
    """The literals of a file, without its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    literals = (node for node in nodes if isinstance(node, ast.Constant) and id(node) not in prose)
    return [node.value for node in literals if isinstance(node.value, str)]
