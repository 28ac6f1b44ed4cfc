"""The `%%gpuwhy` magic."""

from __future__ import annotations

import argparse
import ast
import contextlib
import inspect
import shlex
from types import CodeType
from typing import Any, NoReturn

from gpuwhy import _cells, _live
from gpuwhy._extras import need
from gpuwhy._run import Run, record


def _refuse(reason: str) -> NoReturn:
    raise need("IPython.core.error", "%%gpuwhy").UsageError(f"%%gpuwhy: {reason}") from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _refuse(f"{message}\n{self.format_usage()}")


def _parse(line: str) -> argparse.Namespace:
    parser = _Parser(prog="%%%%gpuwhy", add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("-o", "--output", metavar="FILE")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--trace", choices=["auto", "full", "off"], default="auto")
    parser.add_argument("--no-live", action="store_true")
    arguments = parser.parse_args(shlex.split(line, comments=True))
    if arguments.name is not None and not arguments.name.isidentifier():
        parser.error(f"{arguments.name!r} is not a name for a variable; a file goes after -o")
    return arguments


def _compile(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """The cell's statements and its last expression, with the number and the line numbers that the user sees."""
    callers = (_cells.number_of(frame.filename) for frame in inspect.stack(0))
    number = next((number for number in callers if number is not None), shell.execution_count)
    lines_above = 1 + cell[: len(cell) - len(cell.lstrip())].count("\n")  # IPython drops the blank ones.
    source = "\n" * lines_above + shell.transform_cell(cell)
    file = shell.compile.cache(source, number)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    value = ast.fix_missing_locations(ast.Expression(last or ast.Constant(None)))
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
        codes = shell.compile(tree, file, "exec"), shell.compile(value, file, "eval")
    if any(code.co_flags & inspect.CO_COROUTINE for code in codes):
        _refuse("a magic cannot `await`; put the cell's code inside `with gpuwhy.record() as run:`")
    return codes


def _show_live(stack: contextlib.ExitStack, run: Run) -> None:
    ipython = need("IPython.display", "%%gpuwhy")
    output = ipython.display({"text/html": _live.chart({}, 0)}, raw=True, display_id=True)
    stack.callback(output.update, {"text/html": "", "text/plain": ""}, raw=True)
    if run._session is not None:
        stack.enter_context(
            _live.LiveChart(run._session.recorder, lambda chart: output.update({"text/html": chart}, raw=True))
        )


def gpuwhy(line: str, cell: str) -> Any:
    """Records the cell, with a live chart, and shows the verdict.

    %%gpuwhy [NAME] [-o FILE] [--force] [--trace auto|full|off] [--no-live]

    NAME is a variable to hold the `gpuwhy.Run`. `-o` keeps the recording in FILE, and `--force` overwrites it.
    """
    shell = _cells.shell()
    arguments = _parse(line)
    statements, value = _compile(shell, cell)
    try:
        run = record(arguments.output, trace=arguments.trace, overwrite=arguments.force).start()
    except FileExistsError:
        _refuse(f"{arguments.output} exists: choose another name, or add --force")
    if arguments.name:
        shell.user_ns[arguments.name] = run
    try:
        with run, contextlib.ExitStack() as stack:
            if hasattr(shell, "kernel") and not arguments.no_live:
                _show_live(stack, run)
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(value, shell.user_global_ns, shell.user_ns)
    finally:
        need("IPython.display", "%%gpuwhy").display(run)


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext gpuwhy`."""
    # Variables in the line are expanded as for any magic; a trailing semicolon hides the cell's value.
    silenceable = getattr(need("IPython.core.magic", "%%gpuwhy"), "output_can_be_silenced", lambda magic: magic)
    shell.register_magic_function(silenceable(gpuwhy), "cell", "gpuwhy")
