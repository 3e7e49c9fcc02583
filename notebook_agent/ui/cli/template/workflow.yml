name: pipelines
on: [push, pull_request]
permissions:
  contents: read
env:
  NOTEBOOK_AGENT_OFFLINE: "1"
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - run: notebook-agent validate --strict
      - run: notebook-agent test --strict
      - run: notebook-agent test --reject
      - run: test ! -d evals || notebook-agent eval
      - run: pytest --nbval --nbval-current-env ./*.ipynb
