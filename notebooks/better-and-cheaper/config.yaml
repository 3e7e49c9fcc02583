# The project of better-and-cheaper.ipynb.
pipelines: []

models:
  fast: {model: claude-haiku-4-5, max_tokens: 1024}
roles:
  default: fast
budgets: {per_pipeline_tokens: 40000, per_day_tokens: 2000000}
timeouts: {ai_call: 60s}
