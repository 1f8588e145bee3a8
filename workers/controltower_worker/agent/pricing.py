"""What a model call cost, for any backend. Importing this is slow, so a backend does it when it loads."""

import genai_prices
import genai_prices.data  # or the first call would load the prices on the event loop

from controltower.protocol.events import Usage

SMALL_CONTEXT = 200_000


def priced(usage: Usage, web_searches: int = 0) -> Usage:
    """With `cost_usd` filled in, or None if the model's price is unknown."""
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        web_searches=web_searches or None,
    )
    try:
        cost = float(genai_prices.calc_price(counts, usage.model).total_price)
    except LookupError:
        cost = None
    return usage.model_copy(update={"cost_usd": cost})


def context_window(model: str) -> int:
    try:
        return genai_prices.calc_price(genai_prices.Usage(), model).model.context_window or SMALL_CONTEXT
    except LookupError:
        return SMALL_CONTEXT
