"""The same as `pfg eval`."""

import sys

from pfg_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
