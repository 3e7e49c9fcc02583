"""The pipeline walk and the agent loop. They do no I/O: they return requests and take answers."""
