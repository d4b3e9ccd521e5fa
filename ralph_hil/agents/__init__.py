"""One adapter per agent CLI. Each turns a turn of that CLI into one Outcome."""
