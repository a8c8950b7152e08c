name: Run the slow tests, and on the newest dependencies
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  slow:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ./dev check --all
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
  newest:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # uv clones the checkout, which a shallow one doesn't allow
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: tools/newest.sh
        env:
          UV_TORCH_BACKEND: cpu
