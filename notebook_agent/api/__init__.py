"""The objects that users hold, and the work behind them."""
