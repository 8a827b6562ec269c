//! Counts the short gaps that the findings about a whole run rest on.

use super::idle::{LATENCY, LONGEST_GAP_AFTER_WAIT, LONGEST_LAUNCH_GAP, end_of_hosts_part};
use crate::join::Activity;
use crate::sums::add;

/// Why a GPU had no work.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// The host had waited for the GPU.
    Wait,
    /// The host had not got to the next launch.
    Launch,
}

impl Cause {
    /// Returns why the GPU was idle in the gap that `activity` ends. Only a launch can tell that.
    pub fn of(activity: Activity, gap @ (idle_since, end): (u64, u64)) -> Option<Self> {
        let was_queued = activity.launch?.end.saturating_add(LATENCY) < idle_since;
        if end_of_hosts_part(activity, gap) < end {
            None
        } else if activity.wait.is_some() {
            Some(Self::Wait)
        } else {
            (!was_queued && activity.gpu.graph.is_none()).then_some(Self::Launch)
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GapTotal {
    pub count: u64,
    pub total: u64,
}

impl GapTotal {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        add(&mut self.total, other.total);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GapCauses {
    pub between_launches: GapTotal,
    pub after_waits: GapTotal,
}

impl GapCauses {
    /// In a longer gap the host does something else, which removing a launch or a wait would not mend.
    pub fn add(&mut self, duration: u64, cause: Option<Cause>) {
        let gaps = match cause {
            Some(Cause::Wait) if duration < LONGEST_GAP_AFTER_WAIT => &mut self.after_waits,
            Some(Cause::Launch) if duration < LONGEST_LAUNCH_GAP => &mut self.between_launches,
            _ => return,
        };
        gaps.count += 1;
        add(&mut gaps.total, duration);
    }

    pub fn merge(&mut self, other: Self) {
        self.between_launches.merge(other.between_launches);
        self.after_waits.merge(other.after_waits);
    }
}
