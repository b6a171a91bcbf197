"""Where the tests' files are."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
FAULTS = ROOT / "tests" / "faults"
# A folder for each release, with one file of each format that it stored.
RELEASED = ROOT / "tests" / "released"
