-- Where each rank's GPU time went, in each phase of a step.
select rank, inner_range as phase, count(*) as kernels,
       round(sum(duration_ns) / 1e6, 1) as gpu_ms,
       round(median(duration_ns) / 1e3, 1) as median_us
from events
where kind = 'kernel' and array_contains(ranges, 'step')
group by all
order by phase, rank;
