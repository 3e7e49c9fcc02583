modules: [second]
pipelines:
  - name: mail
    steps:
      - {name: draft, type: ai, skill: draft}
      - {name: review, type: approval}
      - {name: send, type: deterministic, action: send}
  - name: bill
    steps:
      - {name: charge, type: deterministic, action: charge}
  - name: greet
    steps:
      - {name: hello, type: deterministic, action: hello, once: "{{id}}"}
  - name: order
    steps:
      - {name: lines, type: each, over: lines, pipeline: ship, key: line}
  - name: ship
    steps:
      - {name: pack, type: deterministic, action: pack}
