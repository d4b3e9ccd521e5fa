"""The stages that prove a firmware, their verdicts, and the diagnosis of a failure."""
