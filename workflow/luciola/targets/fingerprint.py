"""What a user's factory adds to the level of theory: its defaults, its code and its weights."""

import ast
import hashlib
import inspect
import json
import re
import site
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# Of potentials and basis sets. Any other file that an option names may be a log.
_PARAMETER_FILES = {
    ".alloy", ".bas", ".ckpt", ".eam", ".fs", ".gbs", ".h5", ".meam", ".model", ".mtp", ".npz",
    ".onnx", ".pb", ".psp", ".psp8", ".pt", ".pth", ".safetensors", ".skf", ".sw", ".tersoff",
    ".upf", ".yace",
}  # fmt: skip
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def _plain_defaults(function: ast.FunctionDef) -> Iterator[tuple[str, ast.expr, Any]]:
    """Those written out as values. One that is computed may differ from host to host."""
    arguments = function.args
    last_first = reversed([*arguments.posonlyargs, *arguments.args]), reversed(arguments.defaults)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    for argument, node in (*zip(*last_first, strict=False), *keywords):
        with suppress(ValueError, TypeError):
            if node:
                yield argument.arg, node, json.loads(json.dumps(ast.literal_eval(node)))


def defaults_of(factory: Callable[..., Any]) -> dict[str, Any]:
    function = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except OSError, TypeError, SyntaxError:  # it is compiled, or no plain function
        return {}
    if not isinstance(node, ast.FunctionDef):
        return {}
    return {name: value for name, _, value in _plain_defaults(node)}


def fingerprint(name: str, options: Any, base: Path) -> str:
    """Of the factory `module:function`, which is imported. Installed packages are left out."""
    module, _, function = name.partition(":")
    digest, source = hashlib.sha256(), getattr(sys.modules[module], "__file__", None) or ""
    texts, files = [*_texts(options)], set[Path]()
    if source.endswith(".py") and not _is_installed(Path(source)):
        for statement in _code(Path(source), function.split(".")[0], base, files):
            digest.update(ast.unparse(statement).encode())
            texts += _texts([n.value for n in ast.walk(statement) if isinstance(n, ast.Constant)])
    contents = set()
    for path in _parameter_files({*texts}, {base, *(file.parent for file in files)}):
        with path.open("rb") as stream:
            contents.add((path.name, hashlib.file_digest(stream, "sha256").hexdigest()))
    digest.update(json.dumps(sorted(contents)).encode())
    return digest.hexdigest()[:8]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _parameter_files(texts: set[str], folders: set[Path]) -> set[Path]:
    """Those named in a text, even within a line of input, or put together from several."""
    pieces = (piece for text in texts for piece in (text, *text.split()))
    words = {re.sub("^~(?=/)", lambda _: str(Path.home()), piece) for piece in pieces}
    names = {word for word in words if Path(word).suffix.lower() in _PARAMETER_FILES}
    for _ in range(2 * bool(names)):
        folders = folders | {f / word for f in folders for word in words if (f / word).is_dir()}
    return {f / name for f in folders for name in names if (f / name).is_file()}


def _is_installed(path: Path) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return "site-packages" in path.parts or any(map(path.is_relative_to, folders))


def _code(path: Path, entry: str | None, base: Path, seen: set[Path]) -> Iterator[ast.stmt]:
    """The statements that `entry` can reach, and then the user's own modules that they import.

    So comments, layout, and another factory in the same file make no difference.
    """
    seen.add(path)
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | _DEFINITIONS) and ast.get_docstring(node) is not None:
            del node.body[0]
    kept = _reachable(tree.body, entry) if entry else tree.body
    for statement in kept:
        if isinstance(statement, ast.FunctionDef) and statement.name == entry:
            _blank_defaults(statement)
        yield statement
        for module in _imported(statement, path.parent, base):
            if module not in seen:
                yield from _code(module, None, base, seen)


def _blank_defaults(function: ast.FunctionDef) -> None:
    """They are recorded by name, so that an option can restore one."""
    plain, arguments = [node for _, node, _ in _plain_defaults(function)], function.args
    blank = ast.Constant(...)
    arguments.defaults = [blank if node in plain else node for node in arguments.defaults]
    arguments.kw_defaults = [blank if node in plain else node for node in arguments.kw_defaults]


def _reachable(statements: list[ast.stmt], entry: str) -> list[ast.stmt]:
    waiting = [s for s in statements if "__name__ ==" not in ast.unparse(s).partition("\n")[0]]
    names, kept = {entry}, list[ast.stmt]()
    while more := [s for s in waiting if (bound := _bound(s)) is None or bound & names]:
        kept, waiting = kept + more, [s for s in waiting if s not in more]
        names |= {n.id for s in more for n in ast.walk(s) if isinstance(n, ast.Name)}
    for statement in kept:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [a for a in statement.names if _alias(a) in {*names, "*"}]
    return [statement for statement in statements if statement in kept]


def _alias(alias: ast.alias) -> str:
    return alias.asname or alias.name.split(".")[0]


def _bound(statement: ast.stmt) -> set[str] | None:
    """The names that it defines; None if it may do anything."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) if not statement.decorator_list:
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases) if aliases[0].name != "*":
            return set(map(_alias, aliases))
    return None


def _imported(statement: ast.stmt, folder: Path, base: Path) -> Iterator[Path]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = (getattr(node, "module", None) or "").split(".")
            roots = base, folder.joinpath(*[".."] * (getattr(node, "level", 0) - 1)).resolve()
            for alias in node.names:
                for parts in (parent, [*parent, *alias.name.split(".")]):
                    for stem in (root.joinpath(*parts) for root in roots if any(parts)):
                        files = stem.parent / f"{stem.name}.py", stem / "__init__.py"
                        yield from filter(Path.is_file, files)
