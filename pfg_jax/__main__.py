import sys

from pfg_jax.cli.main import main

sys.exit(main())
