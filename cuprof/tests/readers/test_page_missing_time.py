"""Time that was not traced, or was lost, never looks idle."""

import pytest
from browsers import (
    IDLE_Y,
    STREAM_Y,
    length,
    nanoseconds,
    near,
)
from made_up import Story


@pytest.mark.parametrize(
    ("arguments", "share", "reason"),
    [
        ("duty.cuprof", 0.75, "not traced"),
        ("killed.cuprof", 0.95, "lost"),
        ("tour.cuprof graph.cuprof", 0.5, "not traced"),
    ],
)
def test_time_with_no_data_does_not_look_idle(cuprof, page, arguments, share, reason):
    page.open(cuprof.export("html", *arguments.split()))
    assert page.texts(".warning") == [
        f"⚠ Warning: {text}" for text in cuprof.report(*arguments.split())["warnings"]
    ]
    x, y = page.point(share, IDLE_Y)
    assert len(page.picture().crop((x - 4, y - 4, x + 4, y + 4)).getcolors()) > 1
    page.drag([(x, y)])
    assert page.text("#details h2") == reason
    page.press("Select it")
    gpu = page.table("GPU time")[0]
    assert gpu["idle"] == gpu["in use"] == "-" or gpu["in use"] == "100%"
    assert nanoseconds(gpu["no data"]) == near(length(page.interval("select")))


def test_time_that_the_flags_left_out_is_marked(cuprof, page):
    story = Story()
    for start in (0, 4000, 8000):
        story.range("other" if start == 4000 else "wanted", start, start + 2000)
        story.launch(start + 10, start + 20).kernel("kernel", start + 100, start + 1900)
    page.open(
        cuprof.export(
            "html", story.save(cuprof.folder / "made.cuprof"), "--range=wanted"
        )
    )
    page.drag([page.point(0.5, STREAM_Y)])
    assert (page.text("#details h2"), page.facts()["duration"]) == (
        "not exported",
        "6.00 µs",
    )


def test_the_gaps_of_a_process_with_dropped_records_do_not_look_idle(cuprof, page):
    def hold_gap(dropped):
        """Returns how many colours the gap has, away from its text."""
        story = Story().launch(0, 1000).kernel("first", 1000, 10**6)
        story.launch(9 * 10**6, 9 * 10**6 + 1000).kernel(
            "second", 9 * 10**6 + 2000, 10**7
        )
        story.dropped = dropped
        page.open(cuprof.export("html", story.save(cuprof.folder / "made.cuprof")))
        x, y = page.point(0.75, IDLE_Y)
        colours = page.picture().crop((x - 4, y - 4, x + 4, y + 4)).getcolors()
        page.drag([(x, y)])
        return len(colours)

    assert hold_gap(dropped=0) == 1
    assert page.text("#details h2") == "Idle for 8.00 ms"
    assert hold_gap(dropped=5) > 1
    assert page.text("#details h2") == "Idle or lost for 8.00 ms"
    assert "lost work, or the host was busy outside CUDA" in page.drawn_texts()
    assert "Records are missing" in page.press("Select it").section("Idle time").text
