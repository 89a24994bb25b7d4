"""Finds every error code that the product can give, by reading its source.

A code enters through a function or class that has a parameter named `code`. Each call of one is traced
back to text: through conditions, variables, constants, tables and the functions that return it.
"""

import ast
import re
from collections import defaultdict
from functools import cached_property

CODE = re.compile(r"[a-z][a-z0-9_]*")
# Their `code` is no error's name: a number, a six-digit code, an authorization code or a control code.
OTHER_MEANINGS = {"close", "RpcError", "approve", "Code", "Invitation", "control"}
OTHER_MEANINGS |= {"with_authorization_code", "_authorization_code"}
OTHER_MEANINGS |= {"_sentence"}  # names a sentence for the extension to translate
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def parameters(definition):
    """Name what a call of this function or class takes, in order. None if the class inherits that."""
    if isinstance(definition, FUNCTIONS):
        listed = definition.args
        names = [each.arg for each in (*listed.posonlyargs, *listed.args, *listed.kwonlyargs)]
        return [name for name in names if name not in ("self", "cls")]
    for member in definition.body:
        if isinstance(member, FUNCTIONS) and member.name == "__init__":
            return parameters(member)
    return [member.target.id for member in definition.body if isinstance(member, ast.AnnAssign)] or None


class Module:
    def __init__(self, name, text):
        self.name = name
        self.tree = ast.parse(text)
        self.nodes = list(ast.walk(self.tree))
        self.definitions = defaultdict(list)
        self.imports = {}
        for node in self.nodes:
            if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                self.definitions[node.name].append(node)
            elif isinstance(node, ast.ImportFrom):
                self.imports |= {each.asname or each.name: (node.module, each.name) for each in node.names}

    @cached_property
    def parents(self):
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def around(self, node, kinds):
        while node := self.parents.get(node):
            if isinstance(node, kinds):
                yield node


class Source:
    """`codes` maps each code to the modules that give it. `untraced` lists the calls that hide theirs."""

    def __init__(self, texts):
        self.modules = {name: Module(name, text) for name, text in texts.items()}
        self.attributes = defaultdict(list)
        for module in self.modules.values():
            classes = [node for node in module.tree.body if isinstance(node, ast.ClassDef)]
            for node in (member for owner in (module.tree, *classes) for member in owner.body):
                if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                    self.attributes[node.name].append((module, node))
        self.codes = defaultdict(set)
        self.untraced = set()
        for module in self.modules.values():
            for node in module.nodes:
                for argument in self._code_arguments(module, node):
                    for code in self._trace(module, argument):
                        if code is None:
                            self.untraced.add(f"{module.name}: {ast.unparse(argument)}")
                        elif CODE.fullmatch(code):
                            self.codes[code].add(module.name)

    def _definitions(self, module, function):
        """Find what a call may be calling. A method is known by its name alone."""
        name = last_name(function)
        if isinstance(function, ast.Attribute) and not (
            last_name(function.value) == "self" and name in module.definitions
        ):
            return self.attributes.get(name, [])
        if name in module.imports and module.imports[name][0] in self.modules:
            home, name = module.imports[name]
            module = self.modules[home]
        return [(module, each) for each in module.definitions.get(name, [])]

    def _parameters(self, module, definition):
        if (own := parameters(definition)) is not None:
            return own
        return self._inherited(module, definition)

    def _inherited(self, module, definition):
        bases = [found for base in definition.bases for found in self._definitions(module, base)]
        return next((self._parameters(*base) for base in bases if base[1].name not in OTHER_MEANINGS), [])

    def _code_arguments(self, module, node):
        if isinstance(node, ast.Dict):
            fields = {
                getattr(key, "value", None): value for key, value in zip(node.keys, node.values, strict=True)
            }
            if "error_description" in fields:
                return [fields["error"]]
            is_failure = fields.keys() & {"ok", "message"} or len(fields) == 1
            return [fields["code"]] if "code" in fields and is_failure else []
        if isinstance(node, FUNCTIONS) and node.name not in OTHER_MEANINGS:
            listed = node.args
            defaults = [*zip(listed.args[::-1], listed.defaults[::-1], strict=False)]
            defaults += zip(listed.kwonlyargs, listed.kw_defaults, strict=True)
            return [value for name, value in defaults if name.arg == "code" and value]
        if not isinstance(node, ast.Call) or last_name(node.func) in OTHER_MEANINGS:
            return []
        if last_name(node.func) == "__init__":
            signatures = [self._inherited(module, next(module.around(node, ast.ClassDef)))]
        else:
            signatures = [self._parameters(*found) for found in self._definitions(module, node.func)]
        arguments = [each.value for each in node.keywords if each.arg == "code"]
        for place in {names.index("code") for names in signatures if "code" in names}:
            starred = [each for each in node.args[: place + 1] if isinstance(each, ast.Starred)]
            arguments += starred or node.args[place : place + 1]
        return arguments

    def _trace(self, module, node):
        """Yield the texts that an expression can be, and None where that can't be told."""
        match node:
            case ast.Constant(value=value):
                yield from [value] if isinstance(value, str) else []
            case ast.UnaryOp():  # a JSON-RPC number
                return
            case ast.Call(func=function) if last_name(function) in OTHER_MEANINGS:
                return
            case ast.IfExp(body=first, orelse=second):
                yield from self._trace_all(module, [first, second])
            case ast.BoolOp(values=parts) | ast.Dict(values=parts):
                yield from self._trace_all(module, parts)
            case ast.Tuple(elts=parts):  # a row of a table: its code, beside words and numbers
                yield from filter(None, self._trace_all(module, parts))
            case (
                ast.Attribute(attr="code")
                | ast.Subscript(slice=ast.Constant(value="code"))
                | ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value="code" | "error")])
            ):
                return  # handed on from another failure, and found where that is made
            case ast.Call(func=ast.Name(id="str"), args=[inner]):
                yield from self._trace(module, inner)
            case ast.Starred(value=inner) | ast.Subscript(value=inner) | ast.NamedExpr(value=inner):
                yield from self._trace(module, inner)
            case ast.Call(func=ast.Attribute(attr="get", value=table), args=[_, *default]):
                yield from self._trace_all(module, [table, *default])
            case ast.Call(func=function) if found := self._definitions(module, function):
                for home, definition in found:
                    returns = [each.value for each in ast.walk(definition) if isinstance(each, ast.Return)]
                    yield from self._trace_all(home, filter(None, returns)) if returns else [None]
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner in module.imports:
                home = self.modules.get(".".join(module.imports[owner]))
                yield from self._trace_variable(home, name, []) if home else [None]
            case ast.Name(id=name):
                yield from self._trace_variable(module, name, list(module.around(node, FUNCTIONS)))
            case _:
                yield None

    def _trace_all(self, module, nodes):
        for node in nodes:
            yield from self._trace(module, node)

    def _trace_variable(self, module, name, functions):
        for scope in [*functions, module.tree]:
            statements = scope.body if scope is module.tree else ast.walk(scope)
            values = [value for each in statements for value in _assigned(each, name)]
            yield from self._trace_all(module, values)
            if scope is not module.tree and name in parameters(scope):
                yield from [] if name == "code" else [None]  # `code` is traced at each call of this function
                return
            if values:
                return
        home, original = module.imports.get(name, (None, None))
        yield from self._trace_variable(self.modules[home], original, []) if home in self.modules else [None]


def _assigned(statement, name):
    """Yield what a statement assigns to the variable, or the row that it unpacks into it."""
    if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.NamedExpr)) and statement.value:
        for target in getattr(statement, "targets", None) or [statement.target]:
            if any(getattr(each, "id", None) == name for each in getattr(target, "elts", [target])):
                yield statement.value


def product_source(checkout):
    """Map each module of the product to its text."""
    files = [*checkout.glob("herdr_mcp/**/*.py"), *checkout.glob("edge-worker/src/**/*.py")]
    return {".".join(file.relative_to(checkout).with_suffix("").parts): file.read_text() for file in files}
