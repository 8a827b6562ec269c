//! A profiler for any CUDA program.

use cupti_safe::activity::{Kind, StreamingTrace, Trace};
use cupti_safe::injection::{Result, Tool, report};

cupti_safe::inject!(Profiler);

struct Profiler {
    trace: StreamingTrace,
}

impl Tool for Profiler {
    fn start() -> Result<Self> {
        let trace = Trace::builder().kinds([Kind::Kernel]).stream(|_| {})?;
        Ok(Self { trace })
    }

    fn finish(self) -> Result {
        let summary = self.trace.finish()?;
        report(format!("{} kernels ran", summary.record_count()));
        report(format!("lost: {}", summary.loss()));
        Ok(())
    }
}
