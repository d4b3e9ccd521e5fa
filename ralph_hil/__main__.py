import sys

from ralph_hil.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
