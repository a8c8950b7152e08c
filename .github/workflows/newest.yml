name: Run on the newest dependencies
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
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
