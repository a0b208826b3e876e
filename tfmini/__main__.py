"""The command line: `python -m tfmini demo | run | check`."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from tfmini._compat import alias
from tfmini._explain import check, demo


def _run(script: str, arguments: list[str]) -> int:
    alias.install()
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:  # as `python script.py` has it
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    path = os.path.abspath(script)
    try:
        runpy.run_path(path, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m tfmini", description="TensorFlow programs on JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="take a short tour of shapes and compilation")
    run = commands.add_parser("run", help="run a script, with `import tensorflow` giving tfmini")
    run.add_argument("script")
    run.add_argument("args", nargs="*", default=[], help="the script's own arguments")
    checker = commands.add_parser("check", help="list the tf names that tfmini lacks")
    checker.add_argument("paths", nargs="+", metavar="path", help="script, notebook or directory")
    options = parser.parse_args(argv[:2] if argv[:1] == ["run"] else argv)
    if options.command == "check":
        return check.check(options.paths)
    if options.command == "run":
        if not os.path.isfile(options.script):
            run.error(f"{options.script!r} is not a file")
        if options.script.endswith(".ipynb"):
            run.error("that is a notebook: put `%load_ext tfmini` in its first cell")
        return _run(options.script, argv[2:])
    demo.demo()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
