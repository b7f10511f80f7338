"""The largest inputs that are accepted. docs/formats.md states them for users."""

from das_jax.support.errors import UserError

TEXT_CHARACTERS = 250_000
SEQUENCE_TOKENS = 254
LABELS = 2_000
TRAINING_BYTES = 8 * 1024**3
HELD_BYTES = 1024**3  # Of files that are held in memory.
# A packed file may unpack to this much, or to this many times its size. Text packs under 20 to 1.
UNPACKED_BYTES, PACKING_RATIO = 512 * 1024**2, 200
EXCEL_CHARACTERS = 32_767  # In a cell.
RECORD_CHARACTERS = 64 * 1024**2
REQUEST_BYTES = 8 * 1024**2
REQUEST_TEXTS = 1_000
SMALL_REQUEST_BYTES = 64 * 1024
SMALL_REQUESTS, LARGE_REQUESTS = 128, 8  # In flight.
PAGE_ROWS = 50_000
COMPILED_BYTES = 512 * 1024**2  # Of the cache.
RECEIPT_BYTES = 10_000 * 4096  # A disk block for each output that is remembered.


def check_text(text: str, place: str) -> None:
    """Refuses a text that is too long."""
    if len(text) > TEXT_CHARACTERS:
        raise UserError(
            f"{place}: the text has {len(text):,} characters and the limit is "
            f"{TEXT_CHARACTERS:,}. Split it into parts."
        )
