"""The HTTP server of the agent and of cluster mode."""
