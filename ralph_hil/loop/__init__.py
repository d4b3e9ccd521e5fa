"""The overnight cycle: pick a story, run the agent, restore, gate, record."""
