"""The public names, signatures, codes and flags, which every later release must keep.

The list only grows. To add to it, run `python -m tests.test_interface >> tests/data/interface.txt`.
"""

import enum
import inspect
import pathlib
import re

import jaxrs
from jaxrs._cli.main import cli
from tests.examples import built_in

RESULTS = (jaxrs.State, jaxrs.Curve, jaxrs.Diagram, jaxrs.Optimum)  # Only the library makes them.


def signature(function):
    full = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in full.parameters.values()]
    return str(inspect.Signature(bare))


def described(name, value):
    if isinstance(value, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
    elif callable(value):
        yield name + ("" if value in RESULTS else signature(value))
    if isinstance(value, type):
        if value in RESULTS:
            yield from (f"{name}.{key}" for key in inspect.get_annotations(value) if key[0] != "_")
        for key, member in vars(value).items():
            if key[0] != "_" and isinstance(member, property):
                yield f"{name}.{key}"
            elif key[0] != "_" and inspect.isroutine(member):
                yield f"{name}.{key}{signature(getattr(value, key))}"


def interface():
    for module in (jaxrs, jaxrs.models, jaxrs.parts, jaxrs.plot):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for name, command in sorted(cli.commands.items()):
        flags = [flag for x in command.params for flag in (*x.opts, *x.secondary_opts)]
        yield f"jaxrs {name} {' '.join(flags)}".strip()
    for model in built_in():  # A store knows such a model by its name.
        defaults = {name: f"={value}" for name, value in model._definition.defaults.items()}
        given = (name + defaults.get(name, "") for name in model.parameters)
        yield f"{model.name}: {' '.join(given)} -> {' '.join(model.outputs)}"


def pinned():
    path = pathlib.Path(__file__).parent / "data" / "interface.txt"
    return path.read_text("utf-8").splitlines()


def extends(new, old):
    """Whether a line differs from an earlier one only by more flags, by optional arguments at the
    end of a signature, or by a model's optional parameters and last outputs."""
    if " -> " in old:
        if " -> " not in new or new.partition(": ")[0] != old.partition(": ")[0]:
            return False
        (takes, gives), (took, gave) = (map(str.split, x.split(" -> ")) for x in (new, old))
        are_optional = all("=" in name for name in {*takes} - {*took})
        return {*took} <= {*takes} and are_optional and gives[: len(gave)] == gave
    if old.startswith("jaxrs "):
        return new.split()[:2] == old.split()[:2] and {*old.split()} <= {*new.split()}
    new, old = (line.replace(", **style)", ")") for line in (new, old))
    if ", *, " not in old:
        new = new.replace(", *, ", ", ")
    return re.fullmatch(re.escape(old.removesuffix(")")) + r"(, \w+=[^,]+)+\)", new)


def test_the_interface_is_as_released():
    present = list(interface())
    assert [line for line in present if line not in pinned()] == []
    earlier = [line for line in pinned() if line not in present]
    assert [old for old in earlier if not any(extends(new, old) for new in present)] == []


def test_nothing_is_public_by_accident():
    for module in (jaxrs.models, jaxrs.parts, jaxrs.plot):
        assert {name for name in vars(module) if name[0] != "_"} == set(module.__all__)
    assert {name for name in vars(jaxrs) if name[0] != "_"} <= set(jaxrs.__all__)
    for model in built_in():
        public = {name for name in dir(model) if name[0] != "_"} - {"from_data"}
        assert public == {"free_energy", "name", "order", "outputs", "parameters", "replace"}


if __name__ == "__main__":
    print(*(f"{line}\n" for line in interface() if line not in pinned()), sep="", end="")
