modules: [unfinished]
models: {fixed: {model: example, max_tokens: 100, cost_per_1k_input: 1, cost_per_1k_output: 2}}
pipelines:
  - name: mail
    steps:
      - {name: draft, type: ai, skill: rate}
      - {name: review, type: approval}
      - {name: send, type: deterministic, action: send}
  - name: twice
    steps:
      - {name: draft, type: ai, skill: rate}
      - {name: legal, type: approval}
      - {name: log, type: deterministic, action: log, once: "{{id}}"}
      - {name: review, type: approval}
      - {name: third, type: approval}
      - {name: send, type: deterministic, action: send}
  - name: helped
    steps:
      - {name: review, type: approval}
      - {name: act, type: agent, agent: desk, prompt: "Help with {{id}}"}
agents:
  - {name: desk, tools: [tag, refund], proposal_ttl: 36500d}
