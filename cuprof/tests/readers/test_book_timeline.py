"""The timeline of step 5 of "Build a profiler", by Perfetto's trace processor."""

import subprocess
from pathlib import Path

from trace_processor import query

WORKSPACE = Path(__file__).parents[3]


def test_each_kernel_has_an_arrow_from_its_launch_in_its_range(tmp_path):
    built = WORKSPACE / "target/debug"
    replay = [
        built / "cupti-host",
        "replay",
        "--inject",
        built / "examples/libstep5.so",
    ]
    capture = WORKSPACE / "captures/toy_training.json"
    subprocess.run([*replay, capture], cwd=tmp_path, check=True)
    (timeline,) = tmp_path.iterdir()
    (products,) = query(
        timeline,
        """select range.name, count(*) from flow
           join slice as kernel on kernel.id = slice_in
           join slice as call on call.id = slice_out
           join slice as range on range.id = call.parent_id
           where kernel.name = 'matmul' group by 1 order by 1""",
    )
    assert products == [("backward", 6), ("forward", 3)]
