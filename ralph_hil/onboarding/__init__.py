"""Before the first night: set a project up, check it, and write its backlog."""
