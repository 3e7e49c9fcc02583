"""The tools of the orders agent, over a DataFrame."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shop import crm

import notebook_agent as na

if TYPE_CHECKING:
    import pandas as pd

REFUND_LIMIT = 100


@cache
def table() -> "pd.DataFrame":
    import pandas as pd

    return pd.read_csv(Path(__file__).with_name("orders.csv"))


@na.tool(effect="pure")
def find_orders(customer: str) -> list[Any]:
    """List the orders of the customer whose name holds this text."""
    orders = table()
    return list(orders[orders["customer"].str.contains(customer, case=False, regex=False)].to_dict("records"))


@na.tool(effect="pure")
def order_details(order_id: str) -> dict[Any, Any]:
    """Look one order up by its id."""
    found = table().set_index("order_id")
    return found.loc[order_id].to_dict() if order_id in found.index else {"found": False}


@na.tool(confirm=True, once="{{order_id}}")
def refund(order_id: str, amount: float) -> dict[str, Any]:
    """Propose a refund on an order. A person must confirm it."""
    with crm() as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS refunds (order_id TEXT, amount REAL)")
        connection.execute("INSERT INTO refunds VALUES (?, ?)", (order_id, amount))
    return {"refunded": amount}


@refund.gate
def check_refund(order_id: str, amount: float) -> dict[str, Any]:
    order = order_details(order_id)
    if not 0 < amount <= order.get("total", 0):
        raise na.Refusal("a refund must be above 0, and no more than the total of a known order")
    if amount > REFUND_LIMIT:
        raise na.Refusal(f"refunds above {REFUND_LIMIT} need a manager")
    return {"ledger_entry": f"credit {order['customer']} {amount:.2f} on {order_id}"}
