"""Makes a table of the results pages again, from the commands in settings.ini.

python -m tools.remake NAME FOLDER [OPTIONS]

The records go into FOLDER, with a report beside them. OPTIONS are added to each command, such as
`--subsample 20,5,10` for a trial.
"""

import shlex
import sys
from configparser import ConfigParser
from pathlib import Path

import zsdg
from tools import studies
from zsdg import cli
from zsdg.errors import choose

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = ConfigParser(interpolation=None)
SETTINGS.read(ROOT / "settings.ini")
RESULTS = ROOT / SETTINGS["folders"]["results"]


def how_to_remake(name: str) -> str:
    "Markdown that gives the command for the table `name`, with what it needs and takes."
    table = SETTINGS[name]
    return (
        f"To make it again: `./dev python -m tools.remake {name} runs/{name}`. "
        f"It needs {table['needs']}, and takes {table['time']}."
    )


def remake(name: str, out: str, options: list[str]) -> int:
    "Run the commands of the table `name`, and return the worst exit status."
    table = SETTINGS[choose(name, [s for s in SETTINGS.sections() if s != "folders"], "table")]
    data, statuses = shlex.quote(str(ROOT / SETTINGS["folders"]["data"])), []
    for line in table["commands"].strip().splitlines():
        program, *arguments = shlex.split(line.replace("{data}", data))
        run = {"zsdg": cli.main, "studies": studies.main}[program]
        statuses.append(run([*arguments, "--out", out, *options]))
        if statuses[-1] > 1:
            return statuses[-1]
    print(zsdg.report(out))
    return max(statuses)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(remake(sys.argv[1], sys.argv[2], sys.argv[3:]))
