"""The API reference lists every name that the manual shows, and documents all parameters and results."""

import inspect
import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from griffe import Docstring

import pictier

REPOSITORY = Path(__file__).resolve().parents[2]
DOCS = REPOSITORY / "docs"


def public_members(owner):
    """The methods and properties that pictier's own classes give it."""
    ours = [base for base in getattr(owner, "__mro__", ()) if base.__module__.startswith("pictier")]
    return {
        name
        for base in ours
        for name, member in vars(base).items()
        if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property | classmethod))
    }


@pytest.fixture(scope="module")
def entries():
    """The dotted names that the reference's pages give to mkdocstrings, each with its options."""
    text = "\n".join(page.read_text() for page in DOCS.glob("reference/*.md"))
    found = re.findall(r"^::: (\S+)\n((?:    .*\n)*)", text, re.M)
    return {name: yaml.safe_load(options)["options"] if options else {} for name, options in found}


@pytest.fixture(scope="module")
def listed(entries):
    """Those objects and the members that are shown, by dotted name."""
    found = {}
    for name, options in entries.items():
        found[name] = owner = resolve_name(name)
        members = options.get("members", public_members(owner)) or ()
        found |= {f"{name}.{member}": getattr(owner, member) for member in members}
    return found


@pytest.fixture(scope="module")
def shown():
    """All code in the users' pages and the tutorials. The architecture is for those who change pictier."""
    pages = [REPOSITORY / "README.md", *(set(DOCS.glob("*.md")) - {DOCS / "architecture.md"})]
    texts = [page.read_text() for page in pages]
    for tutorial in DOCS.glob("tutorials/*.ipynb"):
        for cell in json.loads(tutorial.read_text())["cells"]:
            source = "".join(cell["source"])
            texts.append(f"```python\n{source}\n```" if cell["cell_type"] == "code" else source)
    code = re.findall(r"(?s:```python(.*?)```|```.*?```)|`([^`\n]+)`", "\n".join(texts))
    is_message = re.compile(r"[A-Z][a-z]+ \w").match
    return "\n".join(block or span for block, span in code if not is_message(span))


def test_every_class_and_function_that_the_manual_shows_is_listed(listed, shown):
    sources = [path for folder in ("pipeline", "stages") for path in (REPOSITORY / folder).rglob("*.py")]
    classes = {name for path in sources for name in re.findall(r"^class (\w+)[(:]", path.read_text(), re.M)}
    imported = re.findall(r"\w+", " ".join(re.findall(r"^from pictier\S* import (.*)", shown, re.M)))
    foreign = re.findall(r"\w+", " ".join(re.findall(r"^from (?!pictier)\S* import (.*)", shown, re.M)))
    # Plain words, such as vlad, are the values of settings even where a function has the same name.
    packages = [pictier, *(getattr(pictier.stages, name) for name in pictier.stages.__all__)]
    functions = {name for each in packages for name in getattr(each, "__all__", ()) if "_" in name.strip("_")}
    words = set(re.findall(r"\w+", re.sub(r"#.*|\".*?\"", "", shown))) - set(foreign)
    names = words & (classes | functions) | set(imported)

    assert {"Collection", "load_model", "Sift", "Item", "fit_value_range"} <= names
    assert names - {name.rpartition(".")[2] for name in listed} == set()


def test_every_method_that_the_manual_calls_is_listed(listed, shown):
    methods = set().union(*map(public_members, listed.values()))
    called = set(re.findall(r"\.(\w+)\(", shown)) & methods

    assert {"search", "within", "rename"} <= called
    assert called - {name.rpartition(".")[2] for name in listed} == set()


def test_every_parameter_and_result_is_documented(entries, listed):
    # Users never construct these, so the reference hides their constructors.
    only_returned = {
        name for name, options in entries.items() if options.get("merge_init_into_class") is False
    }
    checked = {name: each for name, each in listed.items() if name not in only_returned}
    faults = [f"{name}: {fault}" for name, each in checked.items() for fault in faults_of(each)]
    assert not faults, "\n".join(faults)


def faults_of(documented):
    if not documented.__doc__:
        yield "it has no docstring"
        return
    if not callable(documented):
        return
    parsed = Docstring(inspect.getdoc(documented)).parse("numpy", warnings=False)
    sections = {section.kind.value: section.value for section in parsed}
    described = {each.name.lstrip("*") for each in sections.get("parameters", ()) if each.description}
    if inspect.isclass(documented):
        parameters = constructor_parameters(documented)
        # A result's fields are its attributes.
        described |= {each.name for each in sections.get("attributes", ())} & parameters
    else:
        signature = inspect.signature(documented)
        parameters = signature.parameters.keys() - {"self"}
        if signature.return_annotation not in (None, "None") and not sections.keys() & {"returns", "yields"}:
            yield "its result is not described"
    if parameters != described:
        yield f"its parameters and its docstring differ in {sorted(parameters ^ described)}"


def constructor_parameters(owner):
    if hasattr(owner, "_fields"):
        return set(owner._fields)
    if getattr(owner.__init__, "__module__", "").startswith("pictier"):
        return set(inspect.signature(owner).parameters)
    return set()
