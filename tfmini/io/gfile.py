"""Files and folders on the local file system."""

from tfmini import _missing
from tfmini._io.files import glob
from tfmini._io.gfile import (
    GFile,
    copy,
    exists,
    get_registered_schemes,
    isdir,
    join,
    listdir,
    makedirs,
    mkdir,
    remove,
    rename,
    rmtree,
    stat,
    walk,
)

__getattr__, __dir__ = _missing.namespace(__name__)
