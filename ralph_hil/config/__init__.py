"""boards.yaml: its sections, and a loader whose errors name the line."""
