"""Descriptions from Google, NumPy and Sphinx docstrings."""

import inspect


def read_docstring(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The text before the sections, and what they say of each parameter or attribute."""
    text = inspect.cleandoc(docstring or "").strip()
    if "\n" not in text:
        return text, {}

    import docstring_parser

    try:
        # The parser strips the indentation again, and spares a first line that heads a section only after a break.
        parsed = docstring_parser.parse("\n" + text)
    except docstring_parser.ParseError:
        return text, {}
    described = {
        name.strip(): parameter.description
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
    return (parsed.description or "").strip(), described
