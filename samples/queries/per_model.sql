select model, count(*) as streams,
    quantile_cont(first_token_ms, 0.50) as first_token_p50,
    quantile_cont(first_token_ms, 0.95) as first_token_p95,
    quantile_cont(first_token_ms, 0.99) as first_token_p99,
    quantile_cont(duration_ms, 0.50) as duration_p50,
    quantile_cont(duration_ms, 0.95) as duration_p95,
    quantile_cont(duration_ms, 0.99) as duration_p99,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens
from streams
where direction is distinct from 'served' and model is not null
group by model
order by model
