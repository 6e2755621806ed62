import sys

import sselog

result = sselog.to_pandas(sys.argv[1], "tool_calls")[["sid", "name", "arguments", "result"]]
print(result.to_json(orient="records", lines=True), end="")
