"""A disposable SQLite index of some logs, which every reader of turns asks.

The JSONL is the only truth. Before each question the index is brought up to date, in three steps:

    files      which listed file is which indexed one, and how far it has been read
    scan       the new lines: where each group's records lie, and which groups have changed
    rebuild    those groups' rows, built again by the ordinary `TurnBuilder`

A *group* is the records that are stamped with one turn. In a Codex-style log, where a record's turn
depends on those before it, it is a whole session. If anything that was indexed has gone from the
files, the whole index is deleted and begun again, so that no erased text stays in it.

    database   where it is, and its tables
    sync       those steps in their order, and what happens when something goes wrong
    extents    reads some groups' records
    rows       a `Turn` as stored
    select     the questions; `ids`, `text`, `shares` and `listing` each answer one kind
"""
