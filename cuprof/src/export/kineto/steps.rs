//! Where a loop's steps are on the host.
//!
//! cuprof's steps are stretches of the GPU's time. HTA gives work to the step in which the host
//! launched it, and the host can be many steps ahead. So a step is written as the stretch in which
//! its work was launched.

use cuprof_analysis::join::Launch;

#[derive(Clone, Copy, Debug)]
pub struct HostStep {
    pub number: usize,
    pub start: u64,
    pub end: u64,
}

#[derive(Debug, Default)]
pub struct HostSteps {
    current: Option<HostStep>,
    /// When the last of the launches so far returned.
    launched_until: u64,
}

impl HostSteps {
    /// Takes the launch of the next GPU activity, and the number of the step in which that ran.
    /// Returns the step before, if this activity is the first after it.
    pub fn add(&mut self, number: Option<usize>, launch: &Launch) -> Option<HostStep> {
        let ended = self.current.take_if(|step| Some(step.number) != number);
        let start = match ended {
            Some(before) if Some(before.number + 1) == number => before.end,
            _ => launch.start.max(self.launched_until),
        };
        self.launched_until = self.launched_until.max(launch.end);
        self.current = number.map(|number| HostStep {
            number,
            start: self.current.map_or(start, |step| step.start),
            end: self.launched_until,
        });
        ended
    }

    /// Returns the last step, unless [`Self::add`] has returned it.
    pub fn finish(&mut self) -> Option<HostStep> {
        self.current.take()
    }
}
