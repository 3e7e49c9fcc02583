"""What the approval card, the review queue and the chat show and do, on any page that hosts them."""
