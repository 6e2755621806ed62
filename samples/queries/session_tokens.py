import sys

import sselog

turns = sselog.to_pandas(sys.argv[1], "turns")
result = turns.groupby("sid", as_index=False)[["input_tokens", "output_tokens"]].sum(min_count=1)
print(result.to_json(orient="records", lines=True), end="")
