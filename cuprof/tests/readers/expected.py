"""What an export has to add up to, by the report."""

from collections import Counter


def totals(report):
    """The count and the nanoseconds of each kind and name. Ranges have only a count, as the
    report cuts their times to its part."""
    counts, times = Counter(), Counter()
    rows = [("kernel", it["name"], it) for it in report["kernels"]]
    rows += [("call", it["name"], it) for it in report["calls"]]
    rows += [("range", it["name"], it) for it in report["ranges"]]
    for it in report["copies"]:
        rows.append(("memset" if it["kind"] == "memset" else "copy", it["kind"], it))
    for kind, name, row in rows:
        counts[kind, name] += row["count"]
        times[kind, name] += row.get("total_ns", 0)
    assert counts
    return sorted((*key, count, times[key]) for key, count in counts.items())


def longest_launches(report):
    """What the report says of each kernel's longest launch."""
    return [
        (it["name"], it["grid"], it["block"], it["registers"], it["shared_bytes"])
        + (it["occupancy"]["percent"],)
        for it in report["kernels"]
    ]
