"""What cost money or time, and why. docs/why.md has the rules for users.

traffic   what the kinds look at: each request with its `window`, and each use of a tool
gather    reads that from the log; `lineage` finds the request that each one goes on from
kinds/    one pure function for each kind of finding, from traffic to incidents
ledger    prices incidents, so that no dollar is counted twice
finding   merges like incidents
search    runs the kinds; a new one needs its file, and a line in `KINDS` there

A `cache_miss`, `large_result` or `unused_tools` below a tenth of a cent is left out. With
`content="none"`, the kinds go by sizes and counts. They then see no loops, no change that keeps a
text's length, and no unused tools whose names are hidden. With `requests="none"`, they see nothing
of the context or of tools' results.
"""
