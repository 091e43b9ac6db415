"""Moves money between accounts in transactions, so every snapshot should hold one total."""

from mongo_workload import MongoTransactions
from topo_workload import Bank, run


class Accounts(MongoTransactions, Bank):
    name = "bank"
    rate = 50

    def prepare(self) -> None:
        super().prepare()
        opening = {"$setOnInsert": {"balance": self.opening_balance}}
        for account in self.accounts:
            self.collection.update_one({"_id": account}, opening, upsert=True)

    def read(self, account: int) -> object:
        document = self.collection.find_one({"_id": account}, session=self.session)
        return document["balance"] if document else None

    def write(self, account: int, balance: int) -> None:
        change = {"$set": {"balance": balance}}
        self.collection.update_one({"_id": account}, change, session=self.session)


run(Accounts)
