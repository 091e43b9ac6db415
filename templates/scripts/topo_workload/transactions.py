"""Clients of systems that have transactions."""

from __future__ import annotations

import random
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from assertions import Assertion
from history import Operation

from .client import Client, RefusedError, as_number, as_numbers
from .process import Process, describe

Step = list[Any]


class Transactional(Client):
    @abstractmethod
    def begin(self) -> Any: ...

    @abstractmethod
    def commit(self) -> Any: ...

    @abstractmethod
    def rollback(self) -> Any: ...


@contextmanager
def transaction(process: Process[Any]) -> Iterator[None]:
    """Whatever goes wrong before the commit is sent, the transaction has certainly failed."""
    try:
        process.client.begin()
        yield
    except process.errors as error:
        is_usable = process.is_refusal(error) and not getattr(error, "reconnect", False)
        try:
            if is_usable:
                process.client.rollback()
        except process.errors:
            is_usable = False
        raise RefusedError(describe(error), reconnect=not is_usable) from error
    process.client.commit()


class Keyed(Transactional):
    """Transactions of a few steps, on keys that are soon left."""

    keys_at_once = 4
    operations_per_key = 32
    most_steps = 4
    # What a history calls a write.
    write_word: str

    @classmethod
    def act(cls, process: Process[Any]) -> None:
        draws = [process.draw() for _ in range(random.randint(1, cls.most_steps))]
        choices: list[list[Step]] = [
            [["r", key, None], [cls.write_word, key, value]] for key, value in draws
        ]
        cls.transact(process, [random.choice(both) for both in choices])

    @classmethod
    def transact(cls, process: Process[Any], steps: list[Step]) -> Operation:
        with process.writing("txn", steps) as operation:
            with transaction(process):
                done = [[f, key, cls.take_step(process, f, key, value)] for f, key, value in steps]
            operation.value = done
        return operation

    @classmethod
    @abstractmethod
    def take_step(cls, process: Process[Any], f: str, key: int, value: Any) -> object: ...

    @classmethod
    def read_all(cls, process: Process[Any]) -> list[Step]:
        keys = sorted({key for _, key, _ in steps_so_far(process, "invoke")})
        reads = [["r", key, None] for key in keys]
        batches = [reads[start : start + 20] for start in range(0, len(reads), 20)]
        attempts = [partial(cls.transact, process, batch) for batch in batches]
        return [step for attempt in attempts for step in process.persist(attempt)]

    @classmethod
    def read_finally(cls, process: Process[Any]) -> None:
        cls.read_all(process)


def steps_so_far(process: Process[Any], outcome: str) -> list[Step]:
    events = process.history.events()
    return [step for event in events if event["type"] == outcome for step in event["value"]]


class ListAppend(Keyed):
    model = "list-append"
    write_word = "append"

    @abstractmethod
    def append(self, key: int, element: int) -> Any: ...

    @abstractmethod
    def read(self, key: int) -> Any:
        """Its elements, in order."""

    @classmethod
    def take_step(cls, process: Process[ListAppend], f: str, key: int, value: Any) -> object:
        if f == "r":
            return as_numbers(process.client.read(key))
        process.client.append(key, value)
        return value

    @classmethod
    def read_finally(cls, process: Process[ListAppend]) -> None:
        appended = {element for f, _, element in steps_so_far(process, "ok") if f == "append"}
        lost = sorted(appended.difference(*(elements for _, _, elements in cls.read_all(process))))
        if appended:
            assertion = Assertion("Always", "No acknowledged append is lost")
            assertion.check(not lost, {"lost": lost[:20]})


class ReadWriteRegisters(Keyed):
    model = "rw-register"
    write_word = "w"

    @abstractmethod
    def write(self, key: int, value: int) -> Any: ...

    @abstractmethod
    def read(self, key: int) -> Any:
        """None if it was never written."""

    @classmethod
    def take_step(cls, process: Process[Any], f: str, key: int, value: Any) -> object:
        if f == "r":
            return as_number(process.client.read(key))
        process.client.write(key, value)
        return value


class Bank(Transactional):
    """`prepare` gives each of `accounts` the `opening_balance`."""

    model = "bank"
    accounts = range(8)
    opening_balance = 10

    @abstractmethod
    def prepare(self) -> Any: ...

    @abstractmethod
    def read(self, account: int) -> Any: ...

    @abstractmethod
    def write(self, account: int, balance: int) -> Any: ...

    @classmethod
    def total(cls) -> int:
        return cls.opening_balance * len(cls.accounts)

    @classmethod
    def declaration(cls) -> dict[str, object]:
        return {"total": cls.total(), **super().declaration()}

    @classmethod
    def act(cls, process: Process[Bank]) -> None:
        if random.random() < 0.3:
            read_accounts(process)
            return
        (payer, payee), amount = random.sample(cls.accounts, 2), random.randint(1, 5)
        value = {"from": payer, "to": payee, "amount": amount}
        with process.writing("transfer", value), transaction(process):
            # Reading and then writing is what makes a lost update change the total.
            for account, change in [(payer, -amount), (payee, amount)]:
                balance = as_number(process.client.read(account))
                if not isinstance(balance, int) or balance + change < 0:
                    raise RefusedError("insufficient funds")
                process.client.write(account, balance + change)

    @classmethod
    def read_finally(cls, process: Process[Bank]) -> None:
        process.persist(partial(read_accounts, process))


def read_accounts(process: Process[Bank]) -> Operation:
    with process.reading("read") as read:
        with transaction(process):
            balances = {key: as_number(process.client.read(key)) for key in process.kind.accounts}
        read.value = balances
    if read.type == "ok":
        total = sum(balance for balance in balances.values() if isinstance(balance, int))
        adds_up = Assertion("Always", "The accounts add up to their total")
        adds_up.check(total == process.kind.total(), balances)
    return read
