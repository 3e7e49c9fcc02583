"""The objects that users hold."""

import notebook_agent.runtime.children  # noqa: F401 (It lets a run drive its children.)
