"""Looking inside exception groups, which Trio makes of whatever leaves a nursery and which callers never see."""

import trio


def leaves(error: BaseException) -> list[BaseException]:
    """The plain exceptions in a group, or the exception itself."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for member in error.exceptions for leaf in leaves(member)]


def is_real(error: BaseException) -> bool:
    return not isinstance(error, trio.Cancelled)


def main_leaf(error: BaseException) -> BaseException:
    """The one exception that stands for a group: a cancellation only if there is nothing else."""
    return max(leaves(error), key=is_real)
