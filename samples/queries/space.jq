reduce (inputs | fromjson? | objects) as $record ({};
  ($record.line[6:] | split("\ndata: ") | join("\n") | utf8bytelength) as $bytes
  | .[$record.event] |= {event: $record.event, records: (.records + 1), bytes: (.bytes + $bytes)})
| [.[]] | sort_by(-.bytes, .event)[:5][]
