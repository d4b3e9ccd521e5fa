"""`ralph-hil demo`: the example project as a skeleton, and a scripted agent that completes it."""
