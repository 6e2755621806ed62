with latest as (from turns where prompt is not null order by t desc limit 3),
pieces as (
    select user_msg_hash, t, data_count, try(case event
        when 'sselog.text' then data -> '$.payload.text'
        when 'response.output_text.delta' then data -> '$.delta'
        else coalesce(data -> '$.choices[0].delta.content', data -> '$.delta.text')
    end) as piece
    from events semi join latest using (user_msg_hash)
    anti join (from streams where direction = 'served') using (stream)
)
select prompt, coalesce(string_agg(piece ->> '$', '' order by pieces.t, data_count) filter (
    json_type(piece) = 'VARCHAR' and (piece ->> '$') not similar to '\[sselog hid \d+ bytes\]'
), '') as answer
from latest join pieces using (user_msg_hash)
group by latest.t, user_msg_hash, prompt
order by latest.t
