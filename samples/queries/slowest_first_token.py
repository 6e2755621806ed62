import sys

import sselog

streams = sselog.to_pandas(sys.argv[1], "streams").dropna(subset="first_token_ms")
result = streams.nlargest(3, "first_token_ms")[["sid", "turn_id", "model", "first_token_ms"]]
print(result.to_json(orient="records", lines=True), end="")
