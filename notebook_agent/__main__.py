"""`python -m notebook_agent` is the `notebook-agent` command."""

from notebook_agent.ui.cli.console import main

raise SystemExit(main())
