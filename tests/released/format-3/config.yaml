modules: [kept3]
models: {fixed: {model: example, max_tokens: 100, cost_per_1k_input: 1, cost_per_1k_output: 2}}
pipelines:
  - name: mail
    steps:
      - {name: draft, type: ai, skill: rate}
      - {name: review, type: approval, approvers: [ann, bob], quorum: 2}
      - {name: send, type: deterministic, action: send}
  - name: day
    steps:
      - {name: mails, type: each, over: letters, pipeline: mail, key: id}
