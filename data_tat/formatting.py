"""Format counts for messages."""


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 essay" or "1,200 essays".

    Args:
        count: The number of items.
        noun: The singular noun. Its plural must be formed by appending "s".

    Returns:
        The count with thousands separators, then the noun, which is plural unless `count` is 1.
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
