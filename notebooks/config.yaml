modules: [shop, orders, inbox]

models:
  fast: {model: claude-haiku-4-5, max_tokens: 1024}
roles:
  default: fast
budgets: {per_pipeline_tokens: 40000, per_day_tokens: 500000}
timeouts: {ai_call: 60s, operator_approval: 4h}

pipelines:
  - name: test-screener
    description: Rate a job posting, and show the rating once a person agrees.
    steps:
      - {name: input, type: deterministic}
      - {name: classify, type: ai, skill: rate-posting}
      - {name: review, type: approval}
      - {name: log, type: deterministic, action: notify}

  - name: support
    description: Answer a customer's ticket.
    steps:
      - {name: lookup, type: deterministic, action: find_customer, save_as: customer}
      - {name: draft, type: ai, skill: draft-reply, retries: 1}
      - {name: review, type: approval}
      - {name: record, type: deterministic, action: log_ticket, once: "{{ticket_id}}"}
      - {name: email, type: deterministic, action: send_reply, once: "{{ticket_id}}", when: customer.takes_email}

  - name: topics
    description: Label a message, and ask a person when the model is not sure.
    steps:
      - {name: classify, type: ai, skill: topic-guided}
      - {name: review, type: approval, when: not ai_output.sure, max_adjust: 0}

  - name: morning
    description: Answer each email of a day, and then send the owner one digest.
    steps:
      - {name: fetch, type: deterministic, action: fetch_emails}
      - {name: replies, type: each, over: emails, pipeline: answer, key: id}
      - {name: summarise, type: deterministic, action: write_digest}
      - {name: report, type: deterministic, action: send_digest, once: "{{day}}"}

  - name: answer
    description: Answer one email, once a person agrees.
    steps:
      - {name: draft, type: ai, skill: answer-email}
      - {name: review, type: approval}
      - {name: send, type: deterministic, action: send_answer, once: "{{id}}"}

agents:
  - name: orders
    system: |
      You help the staff of a tea shop with orders. Look an order up before you speak of it.
      A refund is only proposed: say that a person still has to confirm it.
    tools: [find_orders, order_details, refund]
    max_rounds: 6
    tool_result_max_chars: 400
    never_say: [has been refunded, I have refunded]
