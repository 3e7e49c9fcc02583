"""The magics and the widgets."""
