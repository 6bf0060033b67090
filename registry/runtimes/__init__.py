"""How a model is called: in a child process, over HTTP, as a chat, or as a file of predictions."""
