"""What the default precision costs: the same run in eight bits, in float32, and exported.

python -m tools.precision FILE.json NAME SOURCE [TARGET] [--shots 8] [--tests 60]

SOURCE and TARGET are as for tools.peers. Every class is seen. The figures are stored in FILE.json
under NAME.
"""

import tempfile
from pathlib import Path

import pandas as pd

import zsdg
from tools.baselines import exported
from tools.figures import store_figures
from tools.peers import draw, make_parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--shots", type=int, default=8)
    parser.add_argument("--tests", type=int, default=60)
    options = parser.parse_args()
    table = draw(options.source, options.target, 0, options.shots, options.tests, classes=1000)
    tests, labels, found = table[table["domain"] == "target"], [], dict[str, object]()
    for exact, name in ((False, "int8"), (True, "float32")):
        record = zsdg.train(table, target="target", exact=exact)
        found[name] = {"zero-shot": record["zero_shot"]["dg"], "trained": record["dg"]}
        labels.append(pd.DataFrame(record.model.predict(tests["path"].tolist()))["label"])
        if not exact:
            with tempfile.TemporaryDirectory() as folder:
                names = zsdg.export(record.model, out=(file := Path(folder, "model.onnx")))[
                    "classes"
                ]
                answers = [names[best] for best in exported(file, tests["path"].tolist())[1]]
    found |= {
        "changed by export": int((labels[0] != answers).sum()),
        "classes": tests["label"].nunique(),
        "images": len(tests),
        "changed labels": int((labels[0] != labels[1]).sum()),
    }
    store_figures(options.out, [options.name], found)


if __name__ == "__main__":
    main()
