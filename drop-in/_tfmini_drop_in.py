"""Python prefers a folder to a file, so beside tensorflow-cpu the alias needs a finder."""

import os
import sys

_HERE = os.path.dirname(__file__)


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "tensorflow":
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, os.path.join(_HERE, "tensorflow.py"))


if os.path.isfile(os.path.join(_HERE, "tensorflow", "__init__.py")):
    sys.meta_path.insert(0, Finder)
