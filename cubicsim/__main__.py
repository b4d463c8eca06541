"""`python -m cubicsim`."""

import sys

from cubicsim.cli.main import main

sys.exit(main())
