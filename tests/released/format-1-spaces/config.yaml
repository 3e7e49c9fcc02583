modules: [spaces]
pipelines:
  - name: keyless
    steps: [{name: send, type: deterministic, action: send}]
  - name: keyed
    steps: [{name: send, type: deterministic, action: send}]
  - name: new
    steps: [{name: send, type: deterministic, action: send}]
