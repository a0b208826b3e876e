"""The command line: `python -m tfmini demo | run | check`."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from tfmini._cli import check, demo
from tfmini._compat import alias


def _run(target: str, arguments: list[str], as_module: bool) -> int:
    alias.install_with_children()
    sys.argv = [target, *arguments]
    if not sys.flags.safe_path:  # as `python` has it
        sys.path[0] = os.getcwd() if as_module else os.path.dirname(os.path.realpath(target))
    try:
        if as_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        while frames is not None and frames.tb_frame.f_globals is vars(runpy):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m tfmini", description="TensorFlow programs on JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="take a short tour of shapes and compilation")
    run = commands.add_parser("run", help="run a script, with `import tensorflow` giving tfmini")
    run.add_argument("-m", action="store_true", help="`script` is a module, as for `python -m`")
    run.add_argument("script")
    run.add_argument("args", nargs="*", default=[], help="the script's own arguments")
    checker = commands.add_parser("check", help="list the tf names that tfmini lacks")
    checker.add_argument(
        "paths", nargs="+", metavar="path", help="script, notebook, SavedModel or directory"
    )
    ours = len(argv) if argv[:1] != ["run"] else 3 if argv[1:2] == ["-m"] else 2
    options = parser.parse_args(argv[:ours])
    if options.command == "check":
        return check.check(options.paths)
    if options.command == "run":
        if not options.m and not os.path.isfile(options.script):
            run.error(f"{options.script!r} is not a file")
        if options.script.endswith(".ipynb"):
            run.error("that is a notebook: put `%load_ext tfmini` in its first cell")
        return _run(options.script, argv[ours:], options.m)
    demo.demo()
    return 0
