reduce (inputs | fromjson? | objects | select(.event | startswith("sselog.stream_")?)) as $record (
  {served: {}, sessions: {}};
  ($record.line[6:] | fromjson.payload) as $payload
  | if $payload.direction == "served" then .served[$record.stream] = true
    elif .served[$record.stream] then .
    else .sessions[$record.sid] |= {
      sid: $record.sid,
      input_tokens: (.input_tokens + ($payload.estimated_usage // $payload.usage).input_tokens),
      output_tokens: (.output_tokens + ($payload.estimated_usage // $payload.usage).output_tokens)
    } end)
| [.sessions[]] | sort_by(.sid)[]
