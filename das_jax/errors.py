"""How a program ends early: with the one error that users are meant to read, or on a signal."""

import contextlib
import difflib
import signal
import sys
from collections.abc import Iterable, Iterator


class UserError(ValueError):
    """A fault in the input. The message is one line with the cause and the remedy."""


class Stopped(KeyboardInterrupt):
    """A signal asked this process, or another of its run, to end."""

    def __init__(self, number: int = signal.SIGTERM) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Around a whole program: ends it with one line, where a traceback would help nobody."""

    def stop(number: int, _: object) -> None:
        raise Stopped(number)

    before = signal.signal(signal.SIGTERM, stop)  # As Ctrl-C does, so that drafts are removed.
    try:
        yield
    except UserError as error:
        sys.exit("das-jax: " + " ".join(str(error).splitlines()))
    except OSError as error:
        sys.exit(f"das-jax: {error}. Check the path, its permissions and the free disk space.")
    except KeyboardInterrupt as error:
        print("das-jax: stopped. Training goes on when its command is repeated.", file=sys.stderr)
        sys.exit(128 + getattr(error, "number", signal.SIGINT))
    finally:
        signal.signal(signal.SIGTERM, before)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut to a length that fits a line."""
    shown = [repr(str(name)[:40]) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
