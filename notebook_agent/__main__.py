"""`python -m notebook_agent` is the `notebook-agent` command."""

from notebook_agent.commands.console import main

raise SystemExit(main())
