"""Parsing source code with tree-sitter. A grammar is loaded when a file first needs it."""

import importlib
import os
import time
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

_SUFFIXES = {
    "python": ".py .pyi .pyw",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "java": ".java",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .c++ .hh .hpp .hxx .ipp",  # a .h may be either, and C++'s grammar reads both
    "markdown": ".md .markdown .mdx",
    "json": ".json .ipynb",
    "toml": ".toml",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
WITH_GRAMMAR = frozenset(_SUFFIXES) - {"markdown", "json", "toml"}
_PIECE_BYTES = 4096


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(os.path.splitext(path)[1].lower())


def parse(language: str, text: str, deadline: float) -> "Tree":
    """Parse a text, or raise `TimeoutError` once `time.monotonic()` has passed the deadline."""
    from tree_sitter import Parser

    source = text.encode()

    # The parser holds Python's lock. Feeding it in pieces lets other calls run, and lets us stop it.
    def piece(offset: int, _point: object) -> bytes:
        return source[offset : offset + _PIECE_BYTES] if time.monotonic() < deadline else b""

    tree = Parser(_grammar(language)).parse(piece)
    if time.monotonic() >= deadline:
        raise TimeoutError
    return tree


@cache
def _grammar(language: str) -> "Language":
    from tree_sitter import Language

    if language in ("typescript", "tsx"):
        return Language(getattr(importlib.import_module("tree_sitter_typescript"), f"language_{language}")())
    return Language(importlib.import_module(f"tree_sitter_{language}").language())
