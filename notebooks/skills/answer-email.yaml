name: answer-email
description: Draft the answer to an email.
system: You answer the mail of a tea shop. Be brief, and promise nothing that the email does not justify.
prompt: |
  Draft a reply to this email.

  Subject: {{subject}}

  {{text}}
output_schema:
  reply: {type: string}
