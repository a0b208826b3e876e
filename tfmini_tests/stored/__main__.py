import sys
from pathlib import Path

from tfmini_tests.stored import write

write(Path(sys.argv[1]))
