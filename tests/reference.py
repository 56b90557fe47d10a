"""The reference page and the stub for editors, both written from the functions, the commands and the options."""

import ast
import inspect
import re
import sys
import textwrap
import typing

import typer

import fourfold as ff
from fourfold.cli import application
from fourfold.front_end import format_flag
from fourfold.options import table

FUNCTIONS = {name: getattr(ff, name) for name in ff.__all__ if inspect.isfunction(getattr(ff, name))}
OUTPUT_FLAGS = ("--format", "--output")


def parse_module(module):
    return ast.parse(inspect.getsource(module))


def find_definition(function):
    """The function's node in its source. Overloads come before it."""
    nodes = parse_module(sys.modules[function.__module__]).body
    return [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == function.__name__][-1]


def read_shared_types():
    """Each shared option's type, as the table of options writes it."""
    classes = [node for node in parse_module(table).body if isinstance(node, ast.ClassDef)]
    entries = [entry for node in classes if node.name.endswith("Options") for entry in node.body]
    return {entry.target.id: entry.annotation.slice.elts[0] for entry in entries if isinstance(entry, ast.AnnAssign)}


SHARED_TYPES = read_shared_types()


def read_own_types(function):
    arguments = find_definition(function).args
    return {each.arg: each.annotation for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)}


def format_parameters(function, *, with_types):
    """Each parameter as a signature has it, with a * before the first that is only a keyword."""
    types = SHARED_TYPES | read_own_types(function)
    texts = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in texts:
            texts.append("*")
        text = f"{name}: {ast.unparse(types[name])}" if with_types else name
        if with_types and parameter.default is None and text.endswith((": int", ": bool", ": Slicing")):
            text += " | None"  # The function has a default of its own, which its docstring gives.
        if parameter.default is not parameter.empty:
            text += (" = " if with_types else "=") + repr(parameter.default).replace("'", '"')
        texts.append(text)
    return texts


def has_shared_options(function):
    return hasattr(function, "__signature__")


# The stub


def find_imports(module, annotations):
    """The statements that import the names in some of a module's annotations."""
    statements = {}
    for node in ast.walk(parse_module(module)):
        if isinstance(node, ast.Import):
            statements |= {alias.asname or alias.name: ast.unparse(ast.Import([alias])) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            statements |= {alias.name: f"from {node.module} import {alias.name}" for alias in node.names}
    names = {node.id for annotation in annotations for node in ast.walk(annotation) if isinstance(node, ast.Name)}
    own = (names & vars(module).keys()) - set(ff.__all__)
    return {statements.get(name, f"from {module.__name__} import {name}") for name in own}


def write_stub():
    imports = {"from fourfold import expr as expr", "from fourfold.version import __version__ as __version__"}
    imports |= find_imports(table, SHARED_TYPES.values())
    definitions = []
    for name in sorted(set(ff.__all__) - {"expr"}):
        member = getattr(ff, name)
        if name not in FUNCTIONS or not has_shared_options(member):
            imports.add(f"from {member.__module__} import {name} as {name}")
            continue
        returns = find_definition(member).returns
        imports |= find_imports(sys.modules[member.__module__], [*read_own_types(member).values(), returns])
        parameters = "".join(f"    {text},\n" for text in format_parameters(member, with_types=True))
        docstring = textwrap.indent(f'"""{member.__doc__}\n"""', "    ")
        definitions.append(f"def {name}(\n{parameters}) -> {ast.unparse(returns)}:\n{docstring}\n")
    header = "# Written by `make generated`, so that editors show every option. The functions are in api/."
    exported = f"__all__ = {ff.__all__!r}".replace("'", '"')
    return "\n".join([header, "# ruff: noqa", "# fmt: off", *sorted(imports), "", exported, "", *definitions])


# The reference page


def read_section(function, heading):
    found = re.search(rf"^{heading}:\n((?:    .*\n?)*)", inspect.getdoc(function), re.MULTILINE)
    return textwrap.dedent(found[1]) if found else ""


def read_arguments(function):
    """The meaning of each parameter under a docstring's "Args:"."""
    entries = re.findall(r"^(\w+): (.*(?:\n +.*)*)", read_section(function, "Args"), re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def format_table(rows):
    lines = ["| Python | Flag | Type | Meaning |", "|---|---|---|---|"]
    for *codes, meaning in rows:
        cells = [*(f"`{code}`" if code else "" for code in codes), re.sub(r"[*<]", r"\\\g<0>", meaning)]
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)


def format_type(annotation):
    return ast.unparse(annotation).strip("'").removesuffix(" | None")


def format_usage(parameter):
    """A flag with its value's name, or a positional argument."""
    if not parameter.opts[0].startswith("-"):
        return parameter.metavar or parameter.name.upper()
    return " ".join([", ".join(parameter.opts), *filter(None, [parameter.metavar])])


def list_own_rows(function, command):
    """A row for each option that is not shared, or that has another meaning here."""
    flags = {each.name: each for each in command.params} if command else {}
    by_flag = {flag: each for each in flags.values() for flag in each.opts}
    rows = []
    if function:
        types = SHARED_TYPES | read_own_types(function)
        for name, meaning in read_arguments(function).items():
            flag = by_flag.get(format_flag(name)) or flags.get(name)
            flags.pop(flag.name if flag else "", None)
            if name != "log" or not meaning.startswith("Files, folders or globs, a dataframe"):
                rows.append((name, flag and format_usage(flag), format_type(types[name]), meaning))
    for name, flag in flags.items():
        is_shared = name in table.OPTIONS and function and has_shared_options(function)
        if not is_shared and flag.opts[0] not in OUTPUT_FLAGS:
            rows.append(("", format_usage(flag), "", flag.help))
    return rows


def link_group(heading):
    return f"[{heading}](#options-{heading.lower().replace(' ', '-')})"


def list_shared_groups(function, command):
    links = []
    if function and has_shared_options(function):
        (accepted,) = typing.get_args(function.__wrapped__.__annotations__["options"])
        for heading, group in table.GROUPS.items():
            names = [f"`{name}`" for name in group.__annotations__ if name in accepted.__annotations__]
            if names:
                is_whole = len(names) == len(group.__annotations__)
                links.append(link_group(heading) + ("" if is_whole else f" ({', '.join(names)})"))
    if command and set(OUTPUT_FLAGS) <= {flag for each in command.params for flag in each.opts}:
        links.append(link_group("Output"))
    return links


def describe(name, function, command):
    usages = []
    if command:
        arguments = [format_usage(each) for each in command.params if not each.opts[0].startswith("-")]
        usages.append(" ".join(["fourfold", name, *arguments, "[OPTIONS]"]))
    if function:
        own = {"*", *read_own_types(function)}
        texts = [text for text in format_parameters(function, with_types=False) if text.partition("=")[0] in own]
        if has_shared_options(function):
            texts = [*(texts[:-1] if texts[-1] == "*" else texts), "**options"]
        usages.append(textwrap.fill(f"ff.{name}({', '.join(texts)})", 110, subsequent_indent="    "))
    summary = (inspect.getdoc(function) if function else command.help).partition("\n\n")[0]
    parts = [f"## {name}", summary, "\n".join(["```text", *usages, "```"])]
    if rows := list_own_rows(function, command):
        parts.append(format_table(rows))
    if function and (returns := read_section(function, "Returns").strip()):
        parts.append(f"**Returns.** {returns}")
    if links := list_shared_groups(function, command):
        parts.append(f"**Shared options.** {', '.join(links)}.")
    return parts


def write_reference():
    commands = typer.main.get_command(application()).commands
    names = list(dict.fromkeys([*commands, *FUNCTIONS]))
    parts = [", ".join(f"[{name}](#{name})" for name in names) + "."]
    for name in names:
        parts += describe(name, FUNCTIONS.get(name), commands.get(name))
    for heading, group in table.GROUPS.items():
        options = {name: table.OPTIONS[name] for name in group.__annotations__}
        rows = [
            (
                name,
                f"{format_flag(name)} {each.metavar or ''}".strip(),
                format_type(SHARED_TYPES[name]),
                each.description,
            )
            for name, each in options.items()
        ]
        parts += [f"## Options: {heading}", format_table(rows)]
    output = [each for each in commands["evaluate"].params if each.opts[0] in OUTPUT_FLAGS]
    parts += ["## Options: Output", format_table(("", format_usage(each), "", each.help) for each in output)]
    return "\n" + "\n\n".join(parts) + "\n\n"
