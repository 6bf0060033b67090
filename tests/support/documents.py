"""Reading a document without drawing it."""


def words_of(content):
    """All the text in it, in order, with single spaces."""

    def strings(value):
        if isinstance(value, dict):
            return [text for key, each in value.items() if key not in {"kind", "style"} for text in strings(each)]
        if isinstance(value, tuple):
            return [text for each in value for text in strings(each)]
        return [value] if isinstance(value, str) else []

    return " ".join(" ".join(strings(content.model_dump())).split())
