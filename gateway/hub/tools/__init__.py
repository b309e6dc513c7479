"""Our own tools that need the chat. An agent calls them on its host, and they run here."""
