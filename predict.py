"""The same as `pfg predict`."""

import sys

from pfg_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
