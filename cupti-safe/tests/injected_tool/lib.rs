//! The tool that `injection.rs` injects. It prints each kernel's ranges, and NVTX's other records.

use std::{env, thread};

use cupti_safe::Functions;
use cupti_safe::activity::{Batch, Kind, OwnedRecord, Record, StreamingTrace, Trace};
use cupti_safe::injection::{Result, Tool, finish_now, report};
use cupti_safe::join::Join;

cupti_safe::inject!(Printer);

struct Printer(StreamingTrace);

impl Tool for Printer {
    fn start() -> Result<Self> {
        do_as_asked("start")?;
        let mut join = Join::new(|work| report(format!("kernel in {}", work.range_path())));
        let builder = Trace::builder()
            .kinds([
                Kind::Kernel,
                Kind::Marker,
                Kind::MarkerData,
                Kind::ObjectName,
            ])
            .functions(Functions::launches());
        Ok(Self(builder.stream(move |batch| {
            print_data_and_names(batch);
            join.add(batch.records());
            do_as_asked("handler").unwrap();
        })?))
    }

    fn finish(self) -> Result {
        report(format!("lost: {}", self.0.finish()?.loss()));
        do_as_asked("finish")
    }
}

fn print_data_and_names(batch: &Batch) {
    for record in batch.records() {
        // The record goes through a capture's form, which has to keep all of it.
        let saved = serde_json::to_string(&record).unwrap();
        match serde_json::from_str::<OwnedRecord>(&saved)
            .unwrap()
            .record()
        {
            Record::MarkerData(data) => match data.structured_payload() {
                Some(payload) => {
                    let fields = payload
                        .fields()
                        .map(|(name, value)| format!(" {name}={value}"));
                    report(format!(
                        "{}:{}",
                        payload.schema_name(),
                        fields.collect::<String>()
                    ));
                }
                None => report(format!(
                    "{:x?} {} {:?}",
                    data.color(),
                    data.category(),
                    data.payload()
                )),
            },
            Record::ObjectName(name) => report(format!("named {}", name.name())),
            _ => {}
        }
    }
}

fn do_as_asked(method: &str) -> Result {
    let is_asked = |variable| env::var(variable).is_ok_and(|value| value == method);
    assert!(!is_asked("PANIC_IN"), "as asked");
    if is_asked("FINISH_IN") {
        finish_now();
    }
    while is_asked("HANG_IN") {
        thread::park();
    }
    if is_asked("FAIL_IN") {
        Err("as asked".into())
    } else {
        Ok(())
    }
}
