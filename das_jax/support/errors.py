"""How a program ends early: with the one error that users are meant to read, or on a signal."""

import contextlib
import difflib
import logging
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

# Ctrl-C, `kill`, and a terminal that closes, which Windows has no signal for.
STOP_SIGNALS = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class UserError(ValueError):
    """A fault in the input. The message is one line with the cause and the remedy."""


class Stopped(KeyboardInterrupt):
    """A signal asked this process, or another of its run, to end."""

    def __init__(self, number: int = signal.SIGTERM) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def handling(handler: Any) -> Iterator[None]:
    """Gives the `STOP_SIGNALS` to `handler` for a while. Only the main thread gets signals."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
                if not under_nohup:
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Around a whole program: ends it with one line, where a traceback would help nobody."""

    def stop(number: int, _: object) -> None:
        raise Stopped(number)

    try:
        with handling(stop):  # As an exception, so that drafts are removed.
            yield
    except UserError as error:
        sys.exit("das-jax: " + " ".join(str(error).splitlines()))
    except BrokenPipeError:
        _end(141, "das-jax: stopped, as the program that read its output has closed the pipe.")
    except OSError as error:
        sys.exit(f"das-jax: {error}. Check the path, its permissions and the free disk space.")
    except Stopped as error:
        _end(128 + error.number, "das-jax: stopped.", *getattr(error, "__notes__", ()))


def _end(status: int, *words: str) -> None:
    with contextlib.suppress(OSError):  # The terminal or the pipe may be gone.
        print(*words, file=sys.stderr)
    sys.exit(status)


def tell(line: str) -> None:
    """Warns of something in an input that has no account of its own, such as a word list."""
    logging.getLogger("das_jax").warning(line)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut to a length that fits a line."""
    shown = [repr(str(name)[:40]) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Suggests the closest choice, as a clause for a message."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
