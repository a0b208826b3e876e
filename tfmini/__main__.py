"""`python -m tfmini`."""

import sys

from tfmini._cli.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
