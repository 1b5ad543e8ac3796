"""The same as `pfg train`."""

import sys

from pfg_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
