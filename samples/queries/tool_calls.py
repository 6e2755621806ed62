import json
import sys

import pandas as pd

import sselog

parts, results = [], {}
for row in sselog.to_pandas(sys.argv[1]).dropna(subset="stream").itertuples():
    try:
        data = json.loads(row.data)
    except ValueError:  # such as [DONE]
        continue
    where = {"sid": row.sid, "stream": row.stream}
    match data:
        case {"choices": [{"delta": {"tool_calls": list(calls)}}, *_]}:
            parts += [where | call | call.get("function", {}) for call in calls]
        case {"index": index, "content_block": {"type": "tool_use"} as block}:
            parts.append(where | block | {"index": index})
        case {"index": index, "delta": {"partial_json": text}}:
            parts.append(where | {"index": index, "arguments": text})
        case {"payload": {"messages": list(messages)}}:
            blocks = [b for m in messages if type(m.get("content")) is list for b in m["content"]]
            for each in messages + blocks:
                call_id = each.get("tool_call_id") or each.get("tool_use_id")
                results[row.sid, call_id] = call_id and each.get("content")

table = pd.DataFrame(parts, columns=["sid", "stream", "index", "id", "name", "arguments"])
calls = table.groupby(["stream", "index"], sort=False, dropna=False).agg(
    {"sid": "first", "id": "first", "name": "first", "arguments": lambda s: "".join(s.dropna())}
)
calls["result"] = [results.get(key) for key in zip(calls.sid, calls.id, strict=True)]
result = calls.dropna(subset="name")[["sid", "name", "arguments", "result"]]
print(result.to_json(orient="records", lines=True), end="")
