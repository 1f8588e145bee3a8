"""Adds up the insights as tasks change, so that reading them costs the same however long the history is."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Executable, bindparam
from sqlmodel import SQLModel, case, col, func, insert, literal, select, update

from controltower.rules.insights import CLOCKS, counts, first_round
from controltower.rules.task import Task
from controltower.store.database import Transaction
from controltower.store.insight_tables import ClockRow, DayCostRow, DayRow
from controltower.store.tables import SpendRow, TaskRow

DAY = 86_400


def tally(transaction: Transaction, row: TaskRow, before: Task, task: Task, now: float) -> None:
    """Counts one change to a task, in the transaction that stores it. `row` is as it was before."""
    own, day = {"task_id": task.id}, {"project_id": row.project_id, "day": int(now // DAY)}
    if task.state != before.state and (clock := CLOCKS.get(before.state)):
        _add(transaction, ClockRow, own, {clock: max(0, now - row.state_since)})
    added: dict[str, float] = dict(counts(before, task))
    first = first_round(before, task)
    # A round can be verified again, but only its first verdict counts.
    if first and not transaction.run(select(ClockRow.first_rounds).filter_by(**own)).scalar():
        _add(transaction, ClockRow, own, {"first_rounds": 1})
        added |= first
    if "landed" in added:
        clocks = transaction.run(select(ClockRow).filter_by(**own)).mappings().one()
        added |= {name: clocks[name] for name in CLOCKS.values()}
        _add_costs(transaction, task.id, day)
    if added:
        _add(transaction, DayRow, day, added)


def _add_costs(transaction: Transaction, task_id: str, day: Mapping[str, Any]) -> None:
    unpriced = col(SpendRow.cost_usd).is_(None)
    cached = col(SpendRow.cache_read_tokens) + SpendRow.cache_write_tokens
    tokens = cached + SpendRow.input_tokens + SpendRow.output_tokens
    spent: Any = select(SpendRow.role, SpendRow.model).add_columns(
        func.coalesce(func.sum(SpendRow.cost_usd), 0),
        func.sum(case((unpriced, tokens), else_=0)),
        func.sum(case((unpriced, 1), else_=0)),
    )
    grouped = spent.where(col(SpendRow.task_id) == task_id).group_by(SpendRow.role, SpendRow.model)
    rows: Sequence[Any] = transaction.run(grouped).all()
    for role, model, cost, unpriced_tokens, unpriced_calls in rows:
        added = {"cost_usd": cost, "unpriced_tokens": int(unpriced_tokens), "unpriced_calls": unpriced_calls}
        _add(transaction, DayCostRow, {**day, "role": role, "model": model}, added)


def _add(
    transaction: Transaction, table: type[SQLModel], key: Mapping[str, Any], added: Mapping[str, float]
) -> None:
    values = {f"the_{name}": value for name, value in {**key, **added}.items()}
    if transaction.run(_adding(table, tuple(key), tuple(added)), values).first() is None:
        transaction.run(insert(table), table(**key, **added).model_dump(warnings=False))


@cache
def _adding(table: type[SQLModel], key: tuple[str, ...], added: tuple[str, ...]) -> Executable:
    """Building a statement takes longer than running it."""
    sums = {name: getattr(table, name) + bindparam(f"the_{name}") for name in added}
    row: dict[str, Any] = {name: bindparam(f"the_{name}") for name in key}
    return update(table).filter_by(**row).values(sums).returning(literal(1))
