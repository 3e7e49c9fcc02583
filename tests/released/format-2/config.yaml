modules: [kept]
models: {fixed: {model: example, max_tokens: 100, cost_per_1k_input: 1, cost_per_1k_output: 2}}
pipelines:
  - name: mail
    steps:
      - {name: draft, type: ai, skill: rate}
      - {name: review, type: approval}
      - {name: send, type: deterministic, action: send, once: "{{id}}"}
agents:
  - {name: desk, tools: [look, refund], proposal_ttl: 36500d}
