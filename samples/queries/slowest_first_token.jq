[inputs | fromjson? | objects | select(.event == "sselog.stream_end")
  | {sid, turn_id: .metadata.turn_id} + (.line[6:] | fromjson.payload | {model, first_token_ms})
  | select(.first_token_ms)]
| sort_by(-.first_token_ms)[:3][]
