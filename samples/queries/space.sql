select event, count(*) as records, sum(strlen(data)) as bytes
from events
group by event
order by bytes desc, event
limit 5
