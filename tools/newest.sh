#!/usr/bin/env bash
# Installs the last commit as a user would, with the newest versions that pyproject.toml admits,
# outside the checkout, and runs the researcher's and the practitioner's main jobs with it.
#   tools/newest.sh [PHOTOS]    PHOTOS is a folder of labelled images (default: made from the sample)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
photos=${1:+$(cd "$1" && pwd)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# uv, because pip may be held to older versions by a machine's own settings.
"${PYTHON:-python3}" -m venv installer
installer/bin/pip install --quiet --disable-pip-version-check uv
installer/bin/uv venv --quiet --python installer/bin/python user
installer/bin/uv pip install --quiet --python user/bin/python "zsdg[onnx] @ git+file://$root@$(git -C "$root" rev-parse HEAD)"
installer/bin/uv pip list --quiet --python user/bin/python | grep -E '^(torch|fast|transformers|timm|pillow|pandas|numpy|onnx)'
export PATH=$work/user/bin:$PATH ZSDG_CACHE=$work/cache
unset PYTHONPATH

zsdg train
zsdg sweep --methods s-agg,s-fc --settings 1 --targets 45 --seeds 1 --subsample 40,5,20 --out runs
zsdg report runs

if [ -z "$photos" ]; then
  photos=photos
  python - <<'PYTHON'
from pathlib import Path

from zsdg.data.benchmarks import load_data
from zsdg.data.images import picture

sample, _ = load_data("sample", subsample="10,0,0")
for row in (sample.domain == 0).nonzero()[0]:
    folder = Path("photos", sample.class_names[sample.label[row]])
    folder.mkdir(parents=True, exist_ok=True)
    picture(sample.images, row).save(folder / f"{row}.jpg")
PYTHON
fi
zsdg check "$photos"
zsdg train "$photos" --out model
zsdg predict model "$photos" --out labels.csv
zsdg evaluate model "$photos" --out mistakes
zsdg export model --out model.onnx
echo "both jobs ran on the newest versions"
