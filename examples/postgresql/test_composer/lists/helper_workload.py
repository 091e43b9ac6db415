"""Appends to lists in serializable transactions."""

import psycopg2
from psycopg2.extensions import TransactionRollbackError

from topo_workload import ListAppend, run


class PostgreSQL(ListAppend):
    options = {"consistency": "serializable"}
    errors = (psycopg2.Error,)
    # The bug needs a row that has just been inserted.
    keys_at_once = 3
    operations_per_key = 8
    rate = 1000

    def open(self) -> None:
        self.connection = psycopg2.connect(host=self.node, user="postgres")
        self.connection.autocommit = True
        self.cursor = self.connection.cursor()

    def close(self) -> None:
        self.connection.close()

    def prepare(self) -> None:
        self.cursor.execute("create table if not exists lists (id int primary key, elements int[])")

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, TransactionRollbackError)

    def begin(self) -> None:
        self.cursor.execute("begin isolation level serializable")

    def commit(self) -> None:
        self.cursor.execute("commit")

    def rollback(self) -> None:
        self.cursor.execute("rollback")

    def append(self, key: int, element: int) -> None:
        self.cursor.execute(
            "insert into lists values (%s, %s) "
            "on conflict (id) do update set elements = lists.elements || excluded.elements",
            [key, [element]],
        )

    def read(self, key: int) -> object:
        self.cursor.execute("select elements from lists where id = %s", [key])
        row = self.cursor.fetchone()
        return row[0] if row else []


run(PostgreSQL)
