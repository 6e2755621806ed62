with parsed as (select *, try_cast(data as json) as j from events where stream is not null),
parts as (
    select *, unnest(j -> '$.choices[0].delta.tool_calls[*]') as part from parsed
    union all
    select *, j as part from parsed
    where (j ->> '$.content_block.type') = 'tool_use' or (j ->> '$.delta.partial_json') is not null
),
calls as (
    select sid, min(t) as t, part ->> 'index' as position,
        max(coalesce(part ->> '$.id', part ->> '$.content_block.id')) as id,
        max(coalesce(part ->> '$.function.name', part ->> '$.content_block.name')) as name,
        string_agg(coalesce(part ->> '$.function.arguments', part ->> '$.delta.partial_json', ''),
            '' order by t, data_count) as arguments
    from parts group by sid, stream, position
),
results as (
    select sid, coalesce(m ->> 'tool_call_id', m ->> 'tool_use_id') as id,
        arg_max(m ->> 'content', t) as result
    from parsed,
        unnest((j -> '$.payload.messages[*]') || (j -> '$.payload.messages[*].content[*]')) each(m)
    where event = 'sselog.stream_start' group by all
)
select sid, name, arguments, result
from calls left join results using (sid, id)
where name is not null
order by t, position
