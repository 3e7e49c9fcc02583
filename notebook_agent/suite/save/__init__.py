"""`save`: runs, batches and chats become cases."""
