"""Every table, whichever module defines it."""

from sqlmodel import SQLModel

from controltower.store import (
    account_tables,
    insight_tables,
    memory_tables,
    outside_tables,
    review_tables,
    tables,
    tenure_tables,
)

MODULES = (
    account_tables,
    insight_tables,
    memory_tables,
    outside_tables,
    review_tables,
    tables,
    tenure_tables,
)
METADATA = SQLModel.metadata
