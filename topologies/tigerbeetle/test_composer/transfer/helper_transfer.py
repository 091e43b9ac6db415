"""Every kind of transfer, lookup and query that the model covers, and now and then a mistake."""

import random
import sys
from collections.abc import Callable
from typing import Any

from assertions import Assertion
from ledger import Fields, Ledger

LEDGER = Ledger("transfer", model="tigerbeetle")
ALL_OF_IT = 2**128 - 1
LIMITS = [[], [], ["debits_must_not_exceed_credits"], ["credits_must_not_exceed_debits"]]
SHARED_ACCOUNTS = range(1, 13)

accounts, transfers = list(SHARED_ACCOUNTS), [0]
pending: list[Fields] = []


def rarely(chance: float, value: Any, otherwise: Any = 0) -> Any:
    return value if random.random() < chance else otherwise


def labels() -> Fields:
    chosen = {f"user_data_{bits}": rarely(0.3, random.randint(1, 3)) for bits in (32, 64, 128)}
    return {name: value for name, value in chosen.items() if value}


def account(id: int) -> Fields:
    ledger = rarely(0.1, random.choice([0, 2]), 1) if id not in SHARED_ACCOUNTS else 1
    fields = {"id": id, "ledger": ledger, "code": random.randint(1, 3), "flags": [*LIMITS[id % 4]]}
    accounts.append(id)
    return fields | labels()


def transfer(id: int) -> Fields:
    transfers.append(id)
    if pending and random.random() < 0.3:
        return settlement(id)
    debit, credit = (rarely(0.02, 99, random.choice(accounts)) for _ in range(2))
    flags = rarely(0.3, ["pending"], []) + rarely(0.15, ["balancing_debit"], [])
    flags += rarely(0.15, ["balancing_credit"], [])
    if debit not in SHARED_ACCOUNTS:
        flags += rarely(0.05, ["closing_debit"], [])
    fields = {"id": id, "debit_account_id": debit, "credit_account_id": credit, "flags": flags}
    fields |= {"amount": random.randint(0, 100), "ledger": rarely(0.02, 2, 1), "code": id % 3 + 1}
    pending.extend([fields] if "pending" in flags else [])
    return fields | labels()


def settlement(id: int) -> Fields:
    """Posts or voids a recent pending transfer, which may already have been settled."""
    held, how = random.choice(pending[-8:]), random.choice(["post", "void"])
    amount = rarely(0.3, random.randint(0, 100), ALL_OF_IT if how == "post" else 0)
    fields = {"id": id, "pending_id": held["id"], "flags": [f"{how}_pending_transfer"]}
    return fields | {"amount": amount, "code": rarely(0.1, random.randint(1, 3))} | labels()


def create(kind: str, make: Callable[[int], Fields], most: int) -> None:
    batch = [make(id) for id in LEDGER.new_ids(random.randint(1, most))]
    for fields in batch:
        fields["flags"] += rarely(0.02 if fields is batch[-1] else 0.2, ["linked"], [])
    results = LEDGER.request(f"create-{kind}", batch)
    Assertion("Sometimes", "A linked chain is undone").check("linked_event_failed" in results)
    # Only ids whose fate is sealed are sent again, so a repeat that times out has changed nothing.
    if random.random() < 0.1:
        change = random.choice([{}, {"code": 2}, {"user_data_64": 1}])
        kept = [it for it, result in zip(batch, results, strict=True) if is_sealed(result)]
        LEDGER.request(f"create-{kind}", [it | change for it in kept] or [make(0)])


def is_sealed(result: str) -> bool:
    return result in ("ok", "exceeds_credits", "exceeds_debits") or result.endswith("not_found")


def query() -> None:
    f = random.choice(["get-account-transfers", "query-accounts", "query-transfers"])
    wanted = {"limit": random.randint(0, 5), "flags": rarely(0.7, ["reversed"], [])} | labels()
    wanted["code"] = rarely(0.3, random.randint(1, 3))
    if f == "get-account-transfers":
        wanted["account_id"] = random.choice(accounts)
        wanted["flags"] += random.choice([["debits"], ["credits"], ["debits", "credits"]])
    found = LEDGER.request(f, wanted)
    if found:
        bound = "timestamp_max" if "reversed" in wanted["flags"] else "timestamp_min"
        LEDGER.request(f, wanted | {bound: found[-1]["timestamp"]})


def act() -> None:
    choice = random.random()
    if choice < 0.03:
        create("accounts", account, 3)
    elif choice < 0.6:
        create("transfers", transfer, 8)
    elif choice < 0.75:
        LEDGER.request("lookup-accounts", random.sample(accounts, 3))
    elif choice < 0.85:
        LEDGER.request("lookup-transfers", random.choices(transfers[-30:], k=3))
    else:
        query()


if sys.argv[1] == "prepare":
    LEDGER.request("create-accounts", [account(id) for id in SHARED_ACCOUNTS], seconds=60)
elif sys.argv[1] == "drive":
    LEDGER.drive(act)
else:
    LEDGER.read_finally()
