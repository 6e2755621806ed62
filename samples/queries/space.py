import sys

import sselog

events = sselog.to_pandas(sys.argv[1])
sizes = events.data.map(lambda data: len(data.encode())).astype(int).groupby(events.event)
result = sizes.agg(records="size", bytes="sum").nlargest(5, "bytes").reset_index()
print(result.to_json(orient="records", lines=True), end="")
