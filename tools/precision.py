"""What the default precision costs: the same run in eight bits and in float32.

python -m tools.precision FILE.json NAME SOURCE [TARGET] [--shots 8] [--tests 60]

SOURCE and TARGET are as for tools.peers. Every class is seen. The figures are stored in FILE.json
under NAME.
"""

import json

import pandas as pd

import zsdg
from tools.peers import draw, make_parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shots", type=int, default=8)
    parser.add_argument("--tests", type=int, default=60)
    options = parser.parse_args()
    table = draw(options.source, options.target, 0, options.shots, options.tests, classes=1000)
    tests, labels, found = table[table["domain"] == "target"], [], {}
    for exact, name in ((False, "int8"), (True, "float32")):
        record = zsdg.train(table, target="target", exact=exact)
        found[name] = {"zero-shot": record["zero_shot"]["dg"], "trained": record["dg"]}
        labels.append(pd.DataFrame(record.model.predict(tests["path"].tolist()))["label"])
    stored = json.loads(options.out.read_text()) if options.out.exists() else {}
    stored[options.name] = found | {
        "classes": tests["label"].nunique(),
        "images": len(tests),
        "changed labels": int((labels[0] != labels[1]).sum()),
    }
    options.out.write_text(json.dumps(stored, indent=1) + "\n")
    print(options.name, stored[options.name])


if __name__ == "__main__":
    main()
