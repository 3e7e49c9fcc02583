name: topic-guided
description: Label a message by what the customer wants done.
prompt: |
  Label this message by what the customer wants us to do, and say whether you are sure.
  - billing: move money, or change an invoice
  - delivery: find, resend or redirect a parcel
  - product: explain or replace what was in the parcel

  {{text}}
output_schema:
  topic: {type: string, enum: [billing, delivery, product]}
  sure: {type: bool}
