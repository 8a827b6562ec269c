//! Different kernels have different names, in the report and in the exports.

use super::*;

#[test]
fn kernels_of_one_name_in_two_namespaces_stay_apart() -> Result<()> {
    let (mut first, mut second) = (Story::default(), Story::default());
    first.kernel("_ZN2v16kernelEv", (0, 30));
    second.kernel("_ZN2v26kernelEv", (40, 60));
    second.kernel("_ZN2v25otherEv", (60, 70));
    let files = [first.file(), second.file()];
    let expected = ["v1::kernel", "v2::kernel", "other"];
    let report = report_of(&files, &Filter::default())?;
    assert_eq!(report.column("kernels", "name"), json!(expected));
    assert_eq!(exported_column(&files, "name")?, expected);

    let selection = report_of(&files, &between(0, 35))?;
    assert_eq!(selection.column("kernels", "name"), json!(["v1::kernel"]));
    Ok(())
}
