import sys
from pathlib import Path

if __name__ == "__main__":
    # Run as `python benchmarks/compare`, the path starts inside the package.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from compare.command import main

    sys.exit(main())
