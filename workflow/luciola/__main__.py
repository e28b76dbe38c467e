import sys

from luciola.cli import main

sys.exit(main())
