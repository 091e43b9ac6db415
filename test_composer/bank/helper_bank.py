"""Moves money between accounts in transactions, so every snapshot should hold one total."""

import random
import sys

from assertions import Assertion
from history import Operation
from mongo_workload import Workload, connect

ACCOUNTS = range(8)
OPENING_BALANCE = 10
TOTAL = OPENING_BALANCE * len(ACCOUNTS)
WORKLOAD = Workload("bank", model="bank", total=TOTAL)


def prepare() -> None:
    WORKLOAD.prepare()
    for account in ACCOUNTS:
        opening = {"$setOnInsert": {"balance": OPENING_BALANCE}}
        connect(is_safe=True).test.bank.update_one({"_id": account}, opening, upsert=True)


def transfer() -> None:
    (payer, payee), amount = random.sample(ACCOUNTS, 2), random.randint(1, 5)
    value = {"from": payer, "to": payee, "amount": amount}
    with WORKLOAD.transaction("transfer", value) as (operation, session):
        # Reading and then setting is what makes a lost update change the total.
        for account, change in [(payer, -amount), (payee, amount)]:
            document = WORKLOAD.collection.find_one({"_id": account}, session=session)
            if not document or document["balance"] + change < 0:
                return operation.fail("insufficient funds")
            balance = {"$set": {"balance": document["balance"] + change}}
            WORKLOAD.collection.update_one({"_id": account}, balance, session=session)


def read(_: object = None) -> Operation:
    with WORKLOAD.transaction("read", None) as (operation, session):
        documents = WORKLOAD.collection.find(session=session)
        operation.value = {document["_id"]: document["balance"] for document in documents}
    if operation.type == "ok":
        is_whole = sum(operation.value.values()) == TOTAL
        Assertion("Always", "The accounts add up to their total").check(is_whole, operation.value)
    return operation


if sys.argv[1] == "prepare":
    prepare()
elif sys.argv[1] == "drive":
    WORKLOAD.drive(lambda: transfer() if random.random() < 0.5 else read())
else:
    WORKLOAD.read_finally(read, [None])
