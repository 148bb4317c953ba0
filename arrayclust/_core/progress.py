"""Progress bars for ``verbose=True``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shown: ContextVar[bool] = ContextVar("show_progress", default=False)


@contextmanager
def showing_progress(verbose: object) -> Iterator[None]:
    token = _shown.set(bool(verbose))
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar, which shows only inside a verbose estimator's call."""
    if not _shown.get():
        yield lambda steps: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total) as bar:
        yield bar.update
