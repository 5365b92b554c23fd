"""Libraries wrap an error in their own, whose message no longer says what went wrong."""


def causes_of(error: Exception) -> list[Exception]:
    """The error, then what led to it, as a traceback would show them. A wrapped Ctrl-C is raised again."""
    chain: list[Exception] = []
    cause: BaseException | None = error
    while isinstance(cause, Exception) and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ if cause.__suppress_context__ else cause.__context__
    if isinstance(cause, KeyboardInterrupt):
        raise KeyboardInterrupt from error
    return chain
