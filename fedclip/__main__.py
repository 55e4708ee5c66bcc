import sys

from fedclip.cli import main

sys.exit(main())
