//! The rules, on the counters of real kernels.

use std::collections::HashMap;
use std::fs;

use super::*;

/// An H200's counters for the kernels of `cuprof/tests/programs/causes.cu` and `products.cu`, for the
/// first `cuprof/samples/transpose.cu`, and for some of PyTorch's.
/// The second column is the first cause, or `fine`, or `none` for neither.
const MEASURED: &str = include_str!("h200.csv");

type Values = HashMap<&'static str, f64>;

fn kernels() -> Vec<(&'static str, &'static str, Values)> {
    let mut rows = MEASURED.lines().map(|line| line.split(','));
    let names = rows.next().unwrap().skip(2);
    let kernel = |mut cells: std::str::Split<'static, char>| {
        let (kernel, expected) = (cells.next().unwrap(), cells.next().unwrap());
        let values = cells.map(|cell| cell.parse().unwrap());
        (kernel, expected, names.clone().zip(values).collect())
    };
    rows.map(kernel).collect()
}

fn diagnose(values: &Values) -> Diagnosis {
    Diagnosis::from_counters(Counters::new(&|name| values.get(name).copied()))
}

fn diagnosis_of(kernel: &str) -> Diagnosis {
    let (.., values) = kernels().into_iter().find(|row| row.0 == kernel).unwrap();
    diagnose(&values)
}

#[test]
fn each_kernel_gets_its_own_cause_and_no_other() {
    for (kernel, expected, values) in kernels() {
        let diagnosis = diagnose(&values);
        let found: Vec<_> = (diagnosis.causes.iter())
            .map(|cause| cause.kind.name())
            .chain(diagnosis.is_fine.then_some("fine"))
            .collect();
        let expected = Vec::from_iter((expected != "none").then_some(expected));
        assert_eq!(found, expected, "{kernel}: {diagnosis:#?}");
    }
    for cause in CauseKind::all() {
        assert!(kernels().iter().any(|row| row.1 == cause.name()), "{cause}");
    }
}

#[test]
fn a_product_has_its_operations_under_the_dense_peak() {
    // NVIDIA's data sheet has these peaks, in TFLOP/s. A busy GPU lowers its clock by up to a fifth.
    for (precision, peak) in [
        ("FP32", 67.0),
        ("FP64 tensor", 67.0),
        ("TF32 tensor", 494.0),
        ("BF16 tensor", 989.0),
    ] {
        let diagnosis = diagnosis_of(&format!("cuBLAS {precision}"));
        let rate = &diagnosis.roofline.arithmetic[0];
        assert_eq!(rate.name, precision);
        assert!((rate.count / 2.0 / 4096f64.powi(3) - 1.0).abs() < 0.001);
        assert!(
            (0.8..1.05).contains(&(rate.peak_per_second / 1e12 / peak)),
            "{rate:?}"
        );
        let at_limit = diagnosis.roofline.duration_ns().unwrap();
        assert!((0.7..1.0).contains(&(at_limit / diagnosis.duration_ns)));
    }
}

#[test]
fn loading_a_constant_is_no_arithmetic() {
    let arithmetic = diagnosis_of("floats").roofline.arithmetic;
    let names: Vec<_> = arithmetic.iter().map(|rate| rate.name).collect();
    assert_eq!(names, ["FP32"]);
}

#[test]
fn the_limit_is_the_unit_that_the_others_follow() {
    for (kernel, unit) in [
        ("copy", "dram"),
        ("manyBlocks", "dram"),
        ("cuBLAS FP32", "fp32"),
        ("cuBLAS BF16 tensor", "tensor"),
        ("conflicting", "l1"),
    ] {
        assert_eq!(diagnosis_of(kernel).units[0].name, unit, "{kernel}");
    }
}

#[test]
fn a_value_that_is_missing_or_zero_never_reaches_the_words() {
    for (kernel, _, values) in kernels() {
        for name in values.keys() {
            for replacement in [None, Some(0.0)] {
                let mut values = values.clone();
                values.remove(name);
                values.extend(replacement.map(|value| (*name, value)));
                let diagnosis = diagnose(&values);
                let text = format!("{:?}", (diagnosis.causes, diagnosis.roofline));
                let is_sound = !text.contains("NaN") && !text.contains("inf ");
                assert!(is_sound, "{kernel} without {name}: {text}");
            }
        }
    }
}

#[test]
fn the_book_has_each_rule_and_each_metric() -> std::io::Result<()> {
    let page = fs::read_to_string(fixtures::workspace().join("book/src/diagnosis.md"))?;
    for cause in CauseKind::all() {
        let row = format!("| {cause} | `{}` |", cause.name());
        assert!(page.contains(&row), "{row}");
    }
    assert!(page.contains("diagnosis/counters.rs:metrics"));
    Ok(())
}
