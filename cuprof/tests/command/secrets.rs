//! What a recording stores of command lines.

use anyhow::Result;
use fixtures::{Cuprof, Fake, stdout_of};
use serde_json::json;

use crate::{run, scripted_program};

#[test]
fn the_commands_own_arguments_are_stored_with_their_secrets_masked() -> Result<()> {
    let (output, report) = run(&[], "init exit 0 --max-tokens 100 --token=sesame")?;
    let program = scripted_program().display();
    let expected = json!([format!(
        "{program} init exit 0 --max-tokens 100 --token=REDACTED"
    )]);
    assert_eq!(report.column("recordings", "command"), expected);
    assert_eq!(report.column("processes", "command"), expected);
    assert!(!crate::text(&output.stderr).contains("sesame"));
    Ok(())
}

#[test]
fn a_childs_arguments_are_stored_only_if_asked_for() -> Result<()> {
    // The second child has no agent, and the third has the process id of the command itself.
    let children = ["init", "map nvidia-uvm sleep 3000", "init"];
    let job = r#""$0" init $REST; "$0" map nvidia-uvm sleep 3000 $REST; exec "$0" init $REST"#;
    for flags in [&[][..], &["--child-arguments"]] {
        let cuprof = Cuprof::new()?;
        let mut command = cuprof.record(flags)?;
        Fake::select_for_injection(command.env("REST", "exit 0 --api-key sesame"))?;
        stdout_of(command.args(["sh", "-c", job]).arg(scripted_program()))?;

        let program = scripted_program().display();
        let mut expected = children.map(|start| match flags {
            [] => program.to_string(),
            _ => format!("{program} {start} exit 0 --api-key REDACTED"),
        });
        let stored = cuprof.report(&[])?.column("processes", "command");
        let mut stored: Vec<String> = serde_json::from_value(stored)?;
        stored.sort();
        expected.sort();
        assert_eq!(stored, expected);
    }
    Ok(())
}
