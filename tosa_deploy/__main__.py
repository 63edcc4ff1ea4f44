import sys

from tosa_deploy.cli import main

sys.exit(main())
