//! Tests of StableHLO's text and binary forms.

use litesmith_ir::text::{self, ParseOptions, PrintOptions, Source};
use litesmith_ir::{Meaning, Module, Registry, bytecode, passes};
use litesmith_stablehlo::meaning::{ReducePrecision, filling, sorting_network};
use litesmith_stablehlo::{DIALECTS, read};
use litesmith_tensor::{Blob, Tensor};

const FORMS: &str = include_str!("forms.mlir");

fn registry() -> Registry {
    Registry::default().with(DIALECTS)
}

fn parse(text: &str) -> Module {
    text::parse(Source::new("forms.mlir", text), &registry(), ParseOptions::default()).unwrap()
}

fn print(module: &Module) -> String {
    text::print(module, &registry(), PrintOptions::default()).unwrap()
}

fn to_bytecode(module: &Module) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytecode::write(module, &registry(), &mut bytes).unwrap();
    bytes
}

#[test]
fn custom_forms_print_as_they_were_read() {
    assert_eq!(print(&parse(FORMS)).trim_end(), FORMS.trim_end());
}

#[test]
fn both_spellings_of_bounds_are_one_type() {
    let text = |bounds| print(&parse(&format!("func.func private @f(tensor<?x?xf32, #stablehlo.{bounds}>)")));
    assert_eq!(text("type_extensions<bounds = [3, ?]>"), text("bounds<3, ?>"));
}

#[test]
fn bytecode_keeps_the_module_and_its_locations() {
    let original = parse(FORMS);
    let copy = read(&Blob::from_vec(to_bytecode(&original)), &registry()).unwrap();
    assert_eq!(print(&copy), print(&original));
    let locations = |module: &Module| {
        module.all_ops().into_iter().map(|op| module.location(op).clone()).collect::<Vec<_>>()
    };
    assert_eq!(locations(&copy), locations(&original));
}

#[test]
fn weights_stay_in_the_file() {
    let module = parse("func.func @f() { %0 = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32> return }");
    let file = Blob::from_vec(to_bytecode(&module));
    let copy = read(&file, &registry()).unwrap();
    let weights =
        copy.all_ops().into_iter().find_map(|op| copy.attrs(op).get("value")?.as_tensor()?.blob().ok());
    assert!(file.slice_of(&weights.unwrap()).is_some());
}

#[test]
fn damaged_bytecode_never_panics() {
    let (whole, registry) = (to_bytecode(&parse(FORMS)), registry());
    for at in 0..whole.len() {
        assert!(read(&Blob::from_vec(whole[..at].to_vec()), &registry).is_err(), "cut at {at}");
        let mut changed = whole.clone();
        changed[at] ^= 1 << (at % 8);
        if let Ok(module) = read(&Blob::from_vec(changed), &registry) {
            let _ = text::print(&module, &registry, PrintOptions::default());
        }
    }
}

#[test]
fn a_newer_artifact_names_both_versions() {
    let error = read(&Blob::from_vec(b"ML\xefR\x0dStableHLO_v7.1.0\0".to_vec()), &registry()).err().unwrap();
    assert!(error.message().contains("7.1.0") && error.message().contains("1.20.0"), "{error}");
}

/// A network that sorts all lists of zeros and ones sorts all lists.
#[test]
fn the_network_sorts() {
    for len in 0..12 {
        let pairs: Vec<[usize; 2]> = sorting_network(len).flatten().collect();
        for bits in 0..1 << len {
            let mut list: Vec<u32> = (0..len).map(|bit| bits >> bit & 1).collect();
            for &[low, high] in &pairs {
                (list[low], list[high]) = (list[low].min(list[high]), list[low].max(list[high]));
            }
            assert!(list.is_sorted(), "{bits:b} of {len}");
        }
    }
}

#[test]
fn a_narrow_exponent_counts_when_the_whole_mantissa_stays() {
    let reduced =
        ReducePrecision { exponent_bits: 5, mantissa_bits: 52 }.eval(&[Tensor::vector(vec![0.1, 1e5, 1e-9])]);
    assert_eq!(reduced.unwrap()[0].to_f64s().unwrap(), [0.1, f64::INFINITY, 0.0]);
}

#[test]
fn an_empty_result_folds_without_a_walk_along_its_other_axes() {
    let mut module = parse(
        r#"func.func @f() -> tensor<1000000000000x1x0xf32> {
          %0 = stablehlo.constant dense<> : tensor<1000000000000x2x0xf32>
          %1 = stablehlo.constant dense<1> : tensor<1xi32>
          %2 = "stablehlo.torch_index_select"(%0, %1) {dim = 1 : i64, batch_dims = 0 : i64}
            : (tensor<1000000000000x2x0xf32>, tensor<1xi32>) -> tensor<1000000000000x1x0xf32>
          return %2 : tensor<1000000000000x1x0xf32>
        }"#,
    );
    let function = module.functions()[0];
    assert!(passes::refine_function(&mut module, function).is_empty());
    assert!(print(&module).contains("dense<> : tensor<1000000000000x1x0xf32>"));
}

#[test]
fn a_repeated_integer_is_exact_or_refused() {
    let filled = |value: &str, ty: &str| {
        let module = parse(&format!(
            r#"func.func @f(%x: tensor<{ty}>) {{
              %0 = "chlo.constant_like"(%x) {{value = {value} : {ty}}} : (tensor<{ty}>) -> tensor<{ty}>
              return
            }}"#
        ));
        filling(module.op(module.all_ops()[1])).ok()
    };
    assert_eq!(filled("9223372036854775808", "ui64"), Some(2f64.powi(63)));
    assert_eq!(filled("9007199254740993", "i64"), None);
}
