"""Files and folders on the local file system."""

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
