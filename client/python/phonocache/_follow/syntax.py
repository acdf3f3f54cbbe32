"""What one function's text says: a digest that ignores harmless edits, and how it uses each name from outside."""

import ast
import dis
import functools
import re
import types
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .._code_digest import (
    all_code,
    body_of,
    bytecode_digest,
    digest_of,
    find_definition,
    names_in,
    outline,
    reads,
)

# "whole": anything may be done with it. "lookup": only items are taken, so a dict's order does not matter.
# "identity": it is only compared with `is`. "write": it is assigned, or an item is. "change": a call as a statement.
How = Literal["whole", "lookup", "identity", "write", "call", "change"]

_LOGGING_METHODS = re.compile(r"debug|info|warning|warn|error|exception|critical|log|write|flush")
_LOGGERS = re.compile(r"(?i)_*(log|logger|logging|\w+_log(ger)?|warnings|tqdm|stderr|stdout)")
MUTATORS = {"add", "append", "appendleft", "extend", "insert", "update", "setdefault"}
MUTATORS |= {"pop", "popitem", "clear", "move_to_end"}
_UNSEEDED = {"default_rng", "RandomState", "Random", "SystemRandom", "uuid4"}
# How the two sides of a comparison are used, unless both are used whole.
_COMPARED: dict[type, tuple[How, How]] = {
    ast.Is: ("identity", "identity"),
    ast.IsNot: ("identity", "identity"),
    ast.In: ("whole", "lookup"),
    ast.NotIn: ("whole", "lookup"),
}


class Import(NamedTuple):
    module: str
    level: int = 0
    gives_top: bool = False  # as `import a.b` does
    is_variable: bool = False  # `module` is the variable that holds the name


class Step(NamedTuple):
    kind: Literal["attribute", "item", "super"]
    key: Any
    is_variable: bool = False  # `key` is the variable that holds the key, or the expression that gives it


class Chain(NamedTuple):
    """A variable and what is taken from it, as in `hparams.audio["hop"]`."""

    root: str | Import
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "Chain":
        return Chain(self.root, self.steps + steps)


GLOBALS = "globals()"


class Use(NamedTuple):
    chain: Chain
    how: How
    # Of a call: each argument that is a chain, with its position or keyword; None where that is unknown.
    arguments: tuple[tuple[int | str | None, Chain], ...] = ()
    call: ast.Call | None = None


class Syntax(NamedTuple):
    digest: str
    uses: list[Use]
    aliases: dict[str, list[Chain]]  # local variables that stand for chains
    outside: frozenset[str]  # the names that are globals, or of its closure
    stored: frozenset[str]  # the variables that it assigns
    keywords: frozenset[str]  # of its calls; with "*" if they are unknown
    texts: frozenset[str]  # its string constants
    draws_at_random: bool
    names: frozenset[str]  # of the globals and attributes in it, and its string constants
    # For each local variable, what it or its items are set to; None where that is no one expression.
    sources: dict[str, list[ast.AST | None]]
    attributes: list[ast.AST | None]  # the names that it hands to getattr()
    imports: list[ast.Call]  # each has a module's name as its first argument, and perhaps a package


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return "logger" if last_name(node.func) == "getLogger" else ""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def is_noise(node: ast.AST) -> bool:
    """A statement that only tells people something."""
    if isinstance(node, ast.If):
        is_pure = not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.test))
        return is_pure and all(map(is_noise, node.body + node.orelse))
    if not isinstance(node, ast.Expr) or not isinstance(call := node.value, ast.Call):
        return isinstance(node, ast.Pass) or (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        )
    if any(isinstance(part, ast.NamedExpr) or last_name(part) in ("pop", "next") for part in ast.walk(call)):
        return False
    if isinstance(call.func, ast.Attribute):
        return bool(
            _LOGGING_METHODS.fullmatch(call.func.attr) and _LOGGERS.fullmatch(last_name(call.func.value))
        )
    files = (last_name(keyword.value) for keyword in call.keywords if keyword.arg == "file")
    return last_name(call.func) == "print" and all(file in ("stdout", "stderr") for file in files)


def _tidied(node: Any, numbers: dict[str, str | None]) -> Any:
    """A copy without noise and annotations, in which local variables are numbered as they appear."""
    if isinstance(node, list):
        return [
            _tidied(item, numbers) for item in node if not (isinstance(item, ast.stmt) and is_noise(item))
        ]
    if not isinstance(node, ast.AST) or isinstance(node, ast.Constant):
        return node
    if isinstance(node, ast.AnnAssign) and node.value:
        node = ast.Assign([node.target], node.value)
    copy = ast.AST.__new__(type(node))
    for field, value in ast.iter_fields(node):
        if field in ("id", "arg") and not isinstance(node, ast.keyword) and value in numbers:
            numbers[value] = numbers[value] or f"#{sum(map(bool, numbers.values()))}"
            value = numbers[value]
        setattr(copy, field, None if field in ("annotation", "returns") else _tidied(value, numbers))
    return copy


def _renamable(definition: Any, outside: frozenset[str]) -> set[str]:
    nodes = list(ast.walk(definition))
    if any(isinstance(node, ast.Name) and node.id in ("locals", "vars", "eval", "exec") for node in nodes):
        return set()
    own = [node for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    # These are bound by other syntax, which keeps its names.
    fixed = {node.arg for node in nodes if isinstance(node, ast.arg) and node not in own}
    fixed |= {getattr(node, field, "") for node in nodes[1:] for field in ("name", "asname", "rest")}
    return (names | {node.arg for node in own}) - fixed - outside


def _unconverted(node: ast.expr) -> ast.expr:
    """`i` for `int(i)`, `i.item()` and `i.tolist()`."""
    if (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("item", "tolist")
    ):
        return node.func.value
    return (
        node.args[0]
        if isinstance(node, ast.Call) and last_name(node.func) == "int" and len(node.args) == 1
        else node
    )


def index_in(key: ast.expr) -> str | None:
    """The variable in `int(index)` or `index, "text"`."""
    first = _unconverted(key.elts[0] if isinstance(key, ast.Tuple) and key.elts else key)
    return first.id if isinstance(first, ast.Name) else None


def _stored(nodes: list[ast.AST]) -> frozenset[str]:
    """An index that is only converted to an int is still the same."""
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    same = {
        node.targets[0]
        for node in assignments
        if isinstance(value := _unconverted(node.value), ast.Name)
        and value.id == getattr(node.targets[0], "id", None)
    }
    names = (
        node
        for node in nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in same
    )
    return frozenset(
        [*(node.id for node in names), *(node.arg for node in nodes if isinstance(node, ast.arg))]
    )


def _sources(nodes: list[ast.AST]) -> dict[str, list[ast.AST | None]]:
    known: dict[ast.AST, ast.AST | None] = {}
    sources: dict[str, list[ast.AST | None]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.For | ast.comprehension):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            known |= dict.fromkeys(targets, node.value if isinstance(node, ast.Assign) else node.iter)
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and is_stored):
            sources.setdefault(last_name(node) or getattr(node, "arg", ""), []).append(known.get(node))
        elif (isinstance(node, ast.Subscript) and is_stored) or (
            isinstance(node, ast.Attribute) and node.attr in MUTATORS
        ):
            sources.setdefault(getattr(node.value, "id", ""), []).append(None)
    return sources


def _imports(nodes: list[ast.AST]) -> Iterator[ast.Call]:
    """Those by a name that no chain can hold."""
    for node in nodes:
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "sys.modules":
            if last_name(node.slice) != "__name__":
                yield ast.Call(node, [node.slice], [])
        elif isinstance(node, ast.Call) and last_name(node.func) in ("import_module", "__import__"):
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            if last_name(node.func) == "__import__":
                yield ast.Call(node, given[:1], [])
            elif len(node.args) != 1 or node.keywords or not isinstance(given[0], ast.Constant):
                yield ast.Call(node, given, [])


class _Reader:
    def __init__(
        self, outside: frozenset[str], first_parameter: str, names: list[str], narrows: bool
    ) -> None:
        # Inside a class, `self.__hop` is compiled as `self._Mel__hop`.
        self.mangled = {found[1]: name for name in names if (found := re.fullmatch(r"_[^_].*?(__.*)", name))}
        self.outside, self.first_parameter, self.narrows = outside, first_parameter, narrows
        self.uses: list[Use] = []
        self.aliases: dict[str, list[Chain]] = {}

    def step(self, kind: Any, key: ast.expr) -> Step | None:
        if isinstance(key, ast.Name):
            self.uses.append(Use(Chain(key.id), "lookup"))
            return Step(kind, key.id, is_variable=True)
        if isinstance(key, ast.Constant):
            return Step(kind, key.value)
        if not self.narrows or isinstance(key, ast.Slice):
            return None
        self.read(key)
        return Step(kind, key, is_variable=True)

    def chain(self, node: ast.AST) -> Chain | None:
        if isinstance(node, ast.Name):
            return Chain(node.id)
        if isinstance(node, ast.Attribute):
            if isinstance(node.value, ast.Call) and last_name(node.value.func) == "super":
                return Chain(self.first_parameter, (Step("super", node.attr),))
            return (base := self.chain(node.value)) and base.then(
                Step("attribute", self.mangled.get(node.attr, node.attr))
            )
        if (
            isinstance(node, ast.Subscript)
            and last_name(node.value) == "modules"
            and last_name(node.slice) == "__name__"
        ):
            return Chain(GLOBALS)
        if isinstance(node, ast.Subscript):
            base, step = self.chain(node.value), self.step("item", node.slice)
            return base and step and base.then(step)
        return self.chain_of_call(node) if isinstance(node, ast.Call) and not node.keywords else None

    def chain_of_call(self, call: ast.Call) -> Chain | None:
        name, arguments = last_name(call.func), call.args
        if name == "globals" and not arguments:
            return Chain(GLOBALS)
        if name == "vars" and len(arguments) == 1 and self.narrows:
            return (base := self.chain(arguments[0])) and base.then(Step("attribute", "__dict__"))
        is_simple = len(arguments) == 1 and isinstance(arguments[0], ast.Name | ast.Constant)
        if name == "import_module" and is_simple and (step := self.step("attribute", arguments[0])):
            return Chain(Import(step.key, is_variable=step.is_variable))
        if name == "getattr" and len(arguments) >= 2:
            base, step = self.chain(arguments[0]), self.step("attribute", arguments[1])
            for default in arguments[2:]:
                self.read(default)
            return base and step and base.then(step)
        return None

    def read(self, node: ast.AST, how: How = "whole") -> None:
        is_written = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, ast.stmt) and is_noise(node):
            return
        if isinstance(node, ast.Subscript) and is_written:
            self.read(node.value, "write")
            self.read(node.slice)
        elif chain := self.chain(node):
            self.uses.append(Use(chain, "write" if is_written else how))
        elif isinstance(node, ast.Subscript):
            self.read(node.value, "lookup")
            self.read(node.slice)
        elif isinstance(node, ast.Call):
            self.read_call(node, "change" if how == "change" else "call")
        elif isinstance(node, ast.Expr):
            self.read(node.value, "change" if isinstance(node.value, ast.Call) else "whole")
        elif isinstance(node, ast.Compare) and len(node.ops) == 1:
            left, right = _COMPARED.get(type(node.ops[0]), ("whole", "whole"))
            self.read(node.left, left)
            self.read(node.comparators[0], right)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self.read_import(node)
        elif not (isinstance(node, ast.Assign) and self.read_alias(node)):
            for field, value in ast.iter_fields(node):
                for child in value if isinstance(value, list) else [value]:
                    if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                        self.read(child)

    def read_call(self, call: ast.Call, how: How) -> None:
        callee = self.chain(call.func)
        if callee is None:
            self.read(call.func)
        elif callee.root in ("eval", "exec"):
            self.uses.append(Use(Chain(GLOBALS), "whole"))
        elif last_name(call.func) == "get" and call.args and (step := self.step("item", call.args[0])):
            # The walk takes the item in place of the method where the owner turns out to be a dict.
            callee = callee.then(step)
        starred = [isinstance(node, ast.Starred) for node in call.args]
        places: list[int | str | None] = [None if any(starred[: i + 1]) else i for i in range(len(starred))]
        arguments = []
        for place, node in [
            *zip(places, call.args, strict=True),
            *((k.arg or "**", k.value) for k in call.keywords),
        ]:
            if callee and (place != "**" or self.narrows) and (chain := self.chain(node)):
                arguments.append((place, chain))
            else:
                self.read(node, "lookup" if place == "**" else "whole")
        if callee:
            self.uses.append(Use(callee, how, tuple(arguments), call))

    def read_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                chain = Chain(Import(node.module or "", node.level), (Step("attribute", alias.name),))
            else:
                chain = Chain(Import(alias.name, gives_top=not alias.asname))
            self.aliases.setdefault(alias.asname or alias.name.partition(".")[0], []).append(chain)

    def leads_to(self, root: str | Import, name: str) -> bool:
        others = self.aliases.get(root, []) if isinstance(root, str) else []
        return root == name or any(self.leads_to(chain.root, name) for chain in others)

    def read_alias(self, node: ast.Assign) -> bool:
        target, chain = node.targets[0], self.chain(node.value)
        if len(node.targets) > 1 or not isinstance(target, ast.Name) or target.id in self.outside:
            return False
        if not chain or any(step.is_variable for step in chain.steps) or self.leads_to(chain.root, target.id):
            return False
        self.aliases.setdefault(target.id, []).append(chain)
        return True


def _texts(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | types.CodeType):
        for inner in constant.co_consts if isinstance(constant, types.CodeType) else constant:
            yield from _texts(inner)


def _from_bytecode(code: types.CodeType, instructions: list[dis.Instruction]) -> tuple[str, list[Use]]:
    """Without the source, whatever it loads counts whole, and so do its arguments."""
    chains = [*sorted(reads(code, frozenset(code.co_freevars))), *((name,) for name in code.co_varnames)]
    uses = [
        Use(Chain(root, tuple(Step("attribute", name) for name in names)), "whole") for root, *names in chains
    ]
    for instruction in instructions:
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            uses.append(Use(Chain(Import(instruction.argval)), "whole"))
        elif instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            uses.append(Use(Chain(instruction.argval), "write"))
        elif instruction.opname == "LOAD_GLOBAL" and instruction.argval in ("globals", "eval", "exec"):
            uses.append(Use(Chain(GLOBALS), "whole"))
    return bytecode_digest(code), uses


@functools.lru_cache(maxsize=4096)
def examine_code(code: types.CodeType, definition: Any, narrows: bool) -> Syntax:
    instructions = [instruction for part in all_code(code) for instruction in dis.get_instructions(part)]
    names = (i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"))
    outside, texts = frozenset([*names, *code.co_freevars]), frozenset(_texts(code))
    if definition is None:
        is_random = not _UNSEEDED.isdisjoint(names_in(code))
        stored = frozenset([*code.co_varnames, *outside])
        named = frozenset(name for part in all_code(code) for name in (*part.co_names, *part.co_varnames))
        return Syntax(
            *_from_bytecode(code, instructions),
            aliases={},
            outside=outside,
            stored=stored,
            keywords=frozenset("*"),
            texts=texts,
            draws_at_random=is_random,
            names=named | texts,
            sources={name: [None] for name in code.co_varnames},
            attributes=[None] if "getattr" in named else [],
            imports=[ast.Call(ast.Name(""), [ast.Name("")], [])] if "import_module" in named else [],
        )
    body = body_of(definition)
    numbers: dict[str, str | None] = dict.fromkeys(_renamable(definition, outside))
    reader = _Reader(
        outside,
        code.co_varnames[0] if code.co_argcount else "",
        [name for part in all_code(code) for name in part.co_names],
        narrows,
    )
    for statement in body:
        reader.read(statement)
    nodes = [node for statement in body for node in ast.walk(statement)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    tidied = _tidied([definition.args, body], numbers)
    kept = [node for statement in tidied[1] for node in ast.walk(statement)]
    said = [node.value for node in kept if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    fields = (name for text in said if "{" in text for name in re.findall(r"\.(\w+)", text))
    return Syntax(
        digest_of(outline(tidied)),
        reader.uses,
        reader.aliases,
        outside,
        _stored(nodes),
        frozenset(keyword.arg or "*" for call in calls for keyword in call.keywords),
        texts,
        any(
            last_name(c.func) == "urandom"
            or (last_name(c.func) in _UNSEEDED and not c.args and not c.keywords)
            for c in calls
        ),
        frozenset([*map(last_name, kept), *said, *fields]),
        _sources(nodes),
        [call.args[1] for call in calls if last_name(call.func) == "getattr" and call.args[1:]],
        list(_imports(nodes)),
    )


def examine(function: types.FunctionType, narrows: bool) -> Syntax:
    return examine_code(function.__code__, find_definition(function.__code__, function.__globals__), narrows)
