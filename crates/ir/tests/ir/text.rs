//! Reading and writing MLIR text.

use litesmith_ir::text::{self, ParseOptions, PrintOptions, Source};
use litesmith_ir::{Attr, Registry};

fn reprint(text: &str, options: PrintOptions) -> Result<String, String> {
    let (registry, source) = (Registry::default(), Source::new("in.mlir", text));
    let module =
        text::parse(source, &registry, ParseOptions { allow_unregistered_dialects: true, verbatim: &[] });
    let module = module.map_err(|error| source.quote_all(error).to_string())?;
    Ok(text::print(&module, &registry, options).unwrap())
}

fn attr(text: &str) -> String {
    Attr::from_text(text, &Registry::default()).unwrap().to_string()
}

const MODULE: &str = r#"module @m attributes {a.flag} {
  func.func private @declared(i32 {a.b = 1 : i32}) -> (f32 {a.c})
  func.func @f(%arg0: i32) -> f32 {
    %cst = arith.constant dense<[1.000000e+00, 2.500000e+00]> : tensor<2xf32>
    %cst_0 = arith.constant dense_resource<blob> : tensor<2xi16>
    %c7_i32 = arith.constant 7 : i32
    %0:2 = "x.graph"(%cst) <{kept = 1 : i64}> ({
    ^bb0(%arg1: i1):
      %2 = "x.use"(%3) : (f32) -> f32
      %3 = func.call @declared(%arg0) : (i32) -> f32
      "x.branch"()[^bb1] : () -> ()
    ^bb1:  // pred: ^bb0
      "x.end"() : () -> ()
    }) {dropped} : (tensor<2xf32>) -> (i32, i32)
    %1 = call @declared(%0#1) : (i32) -> f32
    return %1 : f32
  }
}

{-#
  dialect_resources: {
    builtin: {
      blob: "0x0200000001000200"
    }
  }
#-}
"#;

#[test]
fn a_module_prints_as_it_was_written() {
    assert_eq!(reprint(MODULE, PrintOptions::default()).unwrap(), MODULE);
}

#[test]
fn the_generic_form_and_locations_read_back() {
    let generic =
        reprint(MODULE, PrintOptions { generic: true, locations: true, ..Default::default() }).unwrap();
    assert!(generic.contains("\"func.func\"() <{") && generic.contains("loc(\"in.mlir\":4:12)"), "{generic}");
    assert_eq!(reprint(&generic, PrintOptions::default()).unwrap(), MODULE);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}// é\r\n{}", MODULE.replace('\n', "\r\n"));
    assert_eq!(reprint(&saved, PrintOptions::default()).unwrap(), MODULE);
}

#[test]
fn attributes_print_as_they_were_written() {
    for text in [
        r#"[1, 2 : i32, 1.500000e+00, "a\0A\22\\", @"a b", @a::@b, unit, {a, "b c" = true}]"#,
        "18446744073709551615 : ui64",
        "array<i1: true, false>",
        "array<i64>",
        "dense<> : tensor<0x3xf32>",
        "dense<[[-1, 2], [3, 4]]> : tensor<2x2xi4>",
        "dense<(1.000000e+00,-2.000000e+00)> : tensor<3xcomplex<f32>>",
        r#"dense<["a", "b"]> : tensor<2x!tf_type.string>"#,
        "dense<[4.480000e+02, 0x7F]> : tensor<2xf8E4M3FN>",
        "sparse<[[0, 1]], [2.0]> : tensor<2x2xf32>",
        "(tensor<*xbf16>, tuple<index, none>) -> ((i1) -> si8)",
        "tensor<?x!tf_type.resource<tensor<f32>>, #x.y<(a) -> b>>",
        "!quant.uniform<u8:f32, 5.000000e-01:128>",
        "tensor<2x!quant.uniform<i8<-127:127>:f32:0, {1.000000e+00,2.000000e+00:-3}>>",
        "tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:4}, {{1.000000e+00}, {2.000000e+00}}>>",
        r#"loc(callsite("a"("f":1:2 to :5) at fused<"m">["b", unknown]))"#,
    ] {
        assert_eq!(attr(text), text);
    }
}

#[test]
fn floats_have_the_digits_of_llvm() {
    for (written, printed) in [
        ("0.1 : f32", "1.000000e-01 : f32"),
        ("0.7 : f32", "0.699999988 : f32"),
        ("0.7 : f64", "0.69999999999999996 : f64"),
        ("1.0e-5 : f32", "9.99999974E-6 : f32"),
        ("3.4028235e38 : f32", "3.40282347E+38 : f32"),
        ("1234567.0 : f32", "0x4996B438 : f32"),
        ("0xFF800000 : f32", "0xFF800000 : f32"),
        ("0.1 : f16", "9.997550e-02 : f16"),
    ] {
        assert_eq!(attr(written), printed);
    }
}

#[test]
fn long_constants_are_hexadecimal() {
    let printed = attr(&format!("dense<{:?}> : tensor<101xi8>", Vec::from_iter(0..101)));
    assert!(printed.starts_with("dense<\"0x000102"), "{printed}");
    assert_eq!(attr(&printed), printed);
}

#[test]
fn errors_show_the_place_and_the_line() {
    let error = reprint("func.func @f() {\n  return %x : i32\n}", PrintOptions::default()).unwrap_err();
    assert_eq!(error, "in.mlir:2:10: error: `%x` is not defined\n  |\n2 |   return %x : i32\n  |          ^");
}

#[test]
fn bad_text_is_refused() {
    let constant = |value: &str| format!("%0 = arith.constant {value}");
    let doubling: String = (0..40).map(|n| format!("!t{} = tuple<!t{n}, !t{n}>\n", n + 1)).collect();
    let calls: String = (0..40).map(|n| format!("#l{} = loc(callsite(#l{n} at #l{n}))\n", n + 1)).collect();
    for (text, cause) in [
        (constant("dense<[1, 2]> : tensor<3xi32>"), "does not have the shape"),
        (constant("dense<\"0x0000\"> : tensor<3xi32>"), "takes 12 bytes"),
        (constant("dense<1> : tensor<?xi32>"), "known shape"),
        (constant("\"\\0x\""), "unknown escape"),
        (constant("256 : i8"), "does not fit"),
        (constant(&"[".repeat(100_000)), "levels deep"),
        (format!("!t0 = i1\n{doubling}"), "nests too many"),
        (format!("#l0 = loc(\"a\")\n{calls}"), "nests too many"),
        ("func.func @f(%a: i1) { \"x.y\"(%a) : (f32) -> () }".into(), "used as f32"),
        ("\"func.retrun\"() : () -> ()".into(), "did you mean `func.return`"),
    ] {
        let error = reprint(&text, PrintOptions::default()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn text_cut_anywhere_does_not_panic() {
    let refused = (1..MODULE.len()).filter(|&end| reprint(&MODULE[..end], PrintOptions::default()).is_err());
    assert!(refused.count() > MODULE.len() - 10);
}
