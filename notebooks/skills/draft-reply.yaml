name: draft-reply
description: Draft the answer to a support ticket.
system: You answer customers of a tea shop. Be brief, and promise nothing that the ticket does not justify.
prompt: |
  {{customer.name}} ({{customer.plan}} plan) wrote:

  {{text}}

  Rate the urgency from 1 to 5, and draft a reply with a subject and a body.
output_schema:
  urgency: {type: int, min: 1, max: 5}
  subject: {type: string}
  body: {type: string}
