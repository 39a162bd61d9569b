import sys

from vime_jax.cli import main

sys.exit(main())
