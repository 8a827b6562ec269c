//! Which rank a process is, and which rank is the slowest.

use super::*;

const NCCL: &str = "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE";
const VLLM: &str = "_ZN4vllm26cross_device_reduce_1stageIfLi2EEEvPT_";

/// Returns a rank that runs `steps` steps of 1,000 µs. In each step the host takes `delay`, and
/// then the kernels run in turn.
fn rank(rank: u32, steps: u64, delay: u64, kernels: &[(&str, u64)]) -> Story {
    let mut story = Story::default();
    story.identity.rank = Some(rank);
    for step in 0..steps {
        let mut time = 1000 * step + delay;
        for &(name, duration) in kernels {
            story.kernel(name, (time, time + duration));
            time += duration;
        }
    }
    story
}

fn report_of_all(stories: &[Story]) -> Result<fixtures::Report> {
    report_of(&[file_of_all(stories)], &Filter::default())
}

fn slowest(stories: &[Story]) -> Result<Option<u64>> {
    Ok(report_of_all(stories)?.0["slowest_rank"].as_u64())
}

/// Returns three ranks, of which rank 1 computes longest, but rank 2 starts late.
fn with_a_straggler(collective: &str) -> [Story; 3] {
    [
        rank(0, 5, 0, &[("a", 300), (collective, 700)]),
        rank(1, 5, 0, &[("a", 400), (collective, 600)]),
        rank(2, 5, 700, &[("a", 200), (collective, 100)]),
    ]
}

#[test]
fn the_slowest_rank_is_the_one_that_the_others_wait_for() -> Result<()> {
    let waits = json!([3_500_000, 3_000_000, 500_000]);
    for (collective, nccl) in [(NCCL, waits.clone()), (VLLM, json!([0, 0, 0]))] {
        let report = report_of_all(&with_a_straggler(collective))?;
        let compute = json!([1_500_000, 2_000_000, 1_000_000]);
        assert_eq!(report.column("ranks", "compute_ns"), compute);
        assert_eq!(report.column("ranks", "collective_ns"), waits);
        assert_eq!(report.column("ranks", "nccl_ns"), nccl);
        assert_eq!(report.0["slowest_rank"], 2);
    }
    Ok(())
}

#[test]
fn a_collective_of_an_unknown_name_blames_no_rank() -> Result<()> {
    assert_eq!(slowest(&with_a_straggler("exchange"))?, None);
    for steps in [1, 5] {
        let waiting = rank(0, steps, 0, &[("a", 200), ("exchange", 800)]);
        let late = rank(1, steps, 700, &[("a", 200), ("exchange", 100)]);
        assert_eq!(slowest(&[waiting, late])?, None);
    }
    Ok(())
}

#[test]
fn without_collectives_the_slowest_rank_computes_longest() -> Result<()> {
    let with_all_at = |number, time| rank(number, 5, 0, &[("a", time), ("b", time), ("c", time)]);
    assert_eq!(
        slowest(&[with_all_at(0, 100), with_all_at(1, 130)])?,
        Some(1)
    );
    let with_steps = |number, steps| rank(number, steps, 0, &[("a", 900)]);
    assert_eq!(slowest(&[with_steps(0, 8), with_steps(1, 5)])?, Some(0));
    Ok(())
}

#[test]
fn equal_ranks_have_no_slowest() -> Result<()> {
    for last in [NCCL, "b"] {
        for noise in [0, 3] {
            let first = rank(0, 5, 0, &[("a", 500), (last, 400)]);
            let second = rank(1, 5, 0, &[("a", 500 + noise), (last, 400 - 2 * noise)]);
            assert_eq!(slowest(&[first, second])?, None);
        }
    }
    Ok(())
}

#[test]
fn a_rank_that_was_traced_for_less_time_is_not_the_slowest() -> Result<()> {
    let with_steps = |number, steps| rank(number, steps, 0, &[("a", 100), (NCCL, 900)]);
    for steps in [5, 18] {
        assert_eq!(slowest(&[with_steps(0, 20), with_steps(1, steps)])?, None);
    }
    Ok(())
}

fn process(identity: Identity) -> Story {
    let mut story = Story {
        identity,
        ..Story::default()
    };
    story.kernel("a", (0, 10));
    story
}

/// Returns the recording of one of two nodes with three workers each. `inherited` is a rank of
/// Slurm's.
fn lightning_node(node: u32, inherited: Option<u32>) -> Vec<u8> {
    let first = with!(Identity::default(); pid: 10, rank: inherited);
    let worker = |local_rank| with!(first.clone(); pid: 10 + local_rank, parent_pid: Some(10), local_rank: Some(local_rank), node_rank: Some(node), world_size: Some(6));
    file_of_all(&[first.clone(), worker(2), worker(1)].map(process))
}

#[test]
fn lightnings_workers_each_have_their_own_rank() -> Result<()> {
    for [first, second] in [[None, None], [Some(0), Some(1)]] {
        let files = [lightning_node(0, first), lightning_node(1, second)];
        let report = report_of(&files, &Filter::default())?;
        report.assert_whole();
        assert_eq!(
            report.column("processes", "rank"),
            json!([0, 2, 1, 3, 5, 4])
        );
        assert_eq!(
            exported_column(&files, "rank")?,
            ["0", "2", "1", "3", "5", "4"]
        );
    }
    Ok(())
}

#[test]
fn a_launchers_own_ranks_stand() -> Result<()> {
    let launcher = with!(Identity::default(); pid: 10);
    let worker = |rank, local_rank| with!(Identity::default(); pid: 20 + rank, parent_pid: Some(10), rank: Some(rank), local_rank: Some(local_rank));
    let report = report_of_all(&[launcher, worker(5, 1), worker(7, 2)].map(process))?;
    assert_eq!(report.column("processes", "rank"), json!([null, 5, 7]));
    Ok(())
}

#[test]
fn absent_ranks_are_named() -> Result<()> {
    let report = report_of(&[lightning_node(1, None)], &Filter::default())?;
    assert_contains(&warnings(&report), "6 ranks, and ranks 0 to 2 are absent");
    assert_eq!(report.0["complete"], true);
    assert_eq!(report.0["world_size"], 6);

    for (world_size, expected) in [
        (3, "rank 1 is absent"),
        (u32::MAX, "ranks 1, 3 to 4294967294 are absent"),
    ] {
        let worker =
            |rank| with!(Identity::default(); rank: Some(rank), world_size: Some(world_size));
        let report = report_of_all(&[worker(0), worker(2)].map(process))?;
        assert_contains(&warnings(&report), expected);
    }
    Ok(())
}
