-- Each piece of work counts once, for the innermost operator that launched it.
select inner_range as operator, count(*) as launches,
       round(sum(duration_ns) / 1e6, 2) as gpu_ms,
       round(100 * sum(duration_ns) / sum(sum(duration_ns)) over (), 1) as percent
from 'operators.parquet'
where kind in ('kernel', 'copy', 'memset')
group by inner_range
order by sum(duration_ns) desc
limit 6;
