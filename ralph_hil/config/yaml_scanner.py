"""PyYAML's scanner, and remedies for its errors."""

import yaml


class ForgivingLoader(yaml.BaseLoader):
    pass


def syntax_remedy(error: yaml.MarkedYAMLError, text: str) -> str:
    return "Check the indentation, brackets and quotes there."
