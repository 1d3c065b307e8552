use litesmith_tensor::{Element, Tensor};

use super::{OutputKind, Quality};
use crate::params::Range;

const SCORES: OutputKind =
    OutputKind { bounds: Some(Range { min: 0.0, max: 1.0 }), is_selection: false, has_dynamic_size: false };
const PICKED: OutputKind = OutputKind { bounds: None, is_selection: true, has_dynamic_size: true };

/// Over 100 samples of one row, which `expected` makes from a wave between -1 and 1.
fn measure<T: Element>(kind: OutputKind, expected: impl Fn(f32) -> Vec<T>, harm: impl Fn(T) -> T) -> Quality {
    let mut quality = Quality::new(kind);
    for sample in 0..100 {
        let row = expected((sample as f32).sin());
        let tensor = |row: Vec<T>| Tensor::new(&[1, row.len()], row).unwrap();
        quality.add(&tensor(row.clone()), &tensor(row.into_iter().map(&harm).collect())).unwrap();
    }
    quality
}

fn once(kind: OutputKind, expected: &[f32], actual: &[f32]) -> f64 {
    let mut quality = Quality::new(kind);
    quality.add(&Tensor::vector(expected.to_vec()), &Tensor::vector(actual.to_vec())).unwrap();
    quality.snr_db()
}

fn rounded_to(step: f32) -> impl Fn(f32) -> f32 {
    move |value| (value / step).round() * step
}

#[test]
fn an_error_of_a_tenth_is_20_db() {
    assert!((once(OutputKind::default(), &[3.0, 4.0], &[3.0, 4.5]) - 20.0).abs() < 1e-9);
}

#[test]
fn nans_and_infinities_must_match() {
    let snr_db = |expected: &[f32], actual: &[f32]| once(OutputKind::default(), expected, actual);
    assert_eq!(snr_db(&[f32::NAN, f32::INFINITY], &[f32::NAN, f32::INFINITY]), f64::INFINITY);
    assert_eq!(snr_db(&[1.5, 2.0], &[1.5, f32::NAN]), f64::NEG_INFINITY);
    assert_eq!(snr_db(&[1.0, f32::INFINITY], &[1.0, f32::NEG_INFINITY]), f64::NEG_INFINITY);
}

#[test]
fn an_offset_hides_no_error() {
    let quality = measure(OutputKind::default(), |wave| vec![12.0 + wave / 2.0], |_| 12.0);
    assert!(quality.plain_snr_db() > 30.0 && quality.snr_db() < 0.1);
}

#[test]
fn scores_beside_boxes_are_judged_alone() {
    for kind in [OutputKind::default(), SCORES] {
        let row =
            |wave: f32| vec![300.0 + 300.0 * wave, 200.0 - 90.0 * wave, 0.5 + wave / 2.0, 0.4 - wave / 3.0];
        let quality = measure(kind, row, rounded_to(2.0));
        assert!(quality.plain_snr_db() > 40.0 && quality.snr_db() < 0.0);
        assert_eq!(quality.worst_quantity().to_string(), "indices 2-3 of axis 1");
    }
}

#[test]
fn quantities_along_an_inner_axis_are_found() {
    let mut quality = Quality::new(OutputKind::default());
    let values = |scale: f32| (0..50).map(move |index| scale * (index as f32).sin());
    let expected: Vec<f32> = values(500.0).chain(values(1.0)).collect();
    let actual = expected.iter().copied().map(rounded_to(4.0)).collect();
    quality
        .add(&Tensor::new(&[1, 2, 50], expected).unwrap(), &Tensor::new(&[1, 2, 50], actual).unwrap())
        .unwrap();
    assert!(quality.snr_db() < 1.0);
    assert_eq!(quality.worst_quantity().to_string(), "index 1 of axis 1");
}

#[test]
fn a_class_that_never_occurs_is_no_ruin() {
    let row = |wave: f32| vec![0.5 + wave / 2.0, 0.5 - wave / 2.0, 1e-5 * (2.0 + wave)];
    assert!(measure(SCORES, row, rounded_to(1.0 / 256.0)).snr_db() > 45.0);
}

#[test]
fn a_few_faint_features_are_no_ruin() {
    let row = |wave: f32| (0..256).map(|index| if index < 3 { wave * 1e-9 } else { wave }).collect();
    assert!(measure(OutputKind::default(), row, rounded_to(1.0 / 128.0)).snr_db() > 45.0);
}

#[test]
fn labels_are_judged_against_a_constant_answer() {
    let rare = |wave: f32| (0..50).map(|index| i32::from(index == 0 && wave > 0.0)).collect();
    let blind = measure(OutputKind::default(), rare, |_| 0);
    assert!(blind.agreement().unwrap() > 0.98 && blind.snr_db() <= 0.0);

    let label = |wave: f32| vec![(wave * 1e4) as i32 % 10];
    let close = measure(OutputKind::default(), label, |label| if label == 9 { -9 } else { label });
    assert!(close.agreement().unwrap() < 1.0 && close.snr_db() > 20.0);
}

#[test]
fn picks_may_swap_but_not_vanish() {
    assert!(once(PICKED, &[9.0, 50.0, 20.0, 0.0], &[50.1, 9.0, 20.1, 0.0]) > 40.0);
    assert!(once(PICKED, &[9.0, 50.0, 20.0], &[50.1, 9.1]) > 40.0);
    assert!(once(PICKED, &[9.0, 50.0, 20.0], &[]) < 1.0);
}

#[test]
fn a_constant_is_judged_by_its_size() {
    let row = |wave: f32| vec![wave / 1000.0, 200.0];
    assert!(measure(OutputKind::default(), row, |value| value * 1.001).snr_db() > 55.0);
    assert!(measure(OutputKind::default(), row, |value| value.min(1.0)).snr_db() < 1.0);
}
