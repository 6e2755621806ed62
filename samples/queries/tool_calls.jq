def data: .line[6:] | split("\ndata: ") | join("\n") | (fromjson? | objects) // {};
def parts:
  (.choices[0]?.delta.tool_calls[]? | {index, id} + (.function | {name, arguments})),
  (select(.content_block.type? == "tool_use") | {index} + (.content_block | {id, name})),
  (select(.delta.partial_json?) | {index, arguments: .delta.partial_json});
def results:
  .payload.messages[]? | ., .content[]? | objects
  | {id: (.tool_call_id // .tool_use_id // empty), content};

reduce (inputs | fromjson? | objects | select(.stream)) as $record ({calls: {}, results: {}};
  ($record | data) as $data
  | reduce ($data | parts) as $part (.; .calls["\($record.stream) \($part.index)"] |= {
      sid: $record.sid, id: (.id // $part.id), name: (.name // $part.name),
      arguments: ((.arguments // "") + $part.arguments)
    })
  | reduce ($data | results) as $result (.; .results["\($record.sid) \($result.id)"] = $result))
| .results as $results | .calls[] | select(.name)
| {sid, name, arguments, result: $results["\(.sid) \(.id)"].content}
