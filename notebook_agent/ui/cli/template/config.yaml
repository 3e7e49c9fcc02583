modules: [actions]

pipelines:
  - name: tickets
    steps:
      - {name: triage, type: ai, skill: triage}
      - {name: review, type: approval}
      - name: send
        type: deterministic
        action: send_reply
        when: ai_output.urgency >= 3
        once: "{{ticket_id}}"
