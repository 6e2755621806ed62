select sid, sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens
from turns
group by sid
order by sid
