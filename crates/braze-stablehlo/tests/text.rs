//! The text reader: its forms, literals, locations and errors.

use braze_ir::{DType, ErrorKind, Literal, Result, Scalar};
use braze_reference::evaluate;
use braze_stablehlo::{CheckKind, ImportOptions, Module, Source};

fn read(text: impl AsRef<[u8]>) -> Result<Module> {
    Source::parse(text.as_ref(), "a.mlir")?.import(None, ImportOptions::default())
}

fn error(text: impl AsRef<[u8]>) -> String {
    read(text).unwrap_err().to_string()
}

/// The listing without the locations.
fn listing(module: Result<Module>) -> String {
    let listing = module.unwrap_or_else(|error| panic!("{error}")).graph.to_string();
    listing.lines().map(|line| line.split("  //").next().unwrap()).collect::<Vec<_>>().join("\n")
}

fn constant_program(literal: &str, ty: &str) -> String {
    format!("func.func @main() -> {ty} {{\n%0 = stablehlo.constant {literal} : {ty}\nreturn %0 : {ty}\n}}")
}

fn only_result(text: &str) -> Literal {
    evaluate(&read(text).unwrap_or_else(|error| panic!("{error}")).graph, &[]).unwrap().remove(0)
}

const PRETTY: &str = r#"
!t = tensor<2x3xf32>
#dims = array<i64: 1, 0>
module @m attributes {mhlo.num_replicas = 1 : i32, other = #other.thing<"a>", (i32) -> [{}]>} {
  sdy.mesh @mesh = <["x"=1]> {a.b = {axes = [{name = "x"}]}}
  func.func public @main(%x: !t {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}, %i: tensor<i32>) -> tensor<2xf32> {
    %zero = stablehlo.constant dense<0.0> : tensor<f32> // A comment > "
    %0 = "stablehlo.transpose"(%x) {permutation = #dims} : (!t) -> tensor<3x2xf32>
    %1 = sdy.sharding_constraint %0 <@mesh, [{"x", ?}, {}]> : tensor<3x2xf32>
    sdy.sharding_group %1 group_id=0 : tensor<3x2xf32>
    %2:2 = stablehlo.while(%a = %i, %b = %1) : tensor<i32>, tensor<3x2xf32>
    cond {
      %c = stablehlo.compare LT, %a, %i, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %c : tensor<i1>
    } do {
      %c = chlo.erf %b : tensor<3x2xf32> -> tensor<3x2xf32>
      stablehlo.return %a, %c : tensor<i32>, tensor<3x2xf32>
    }
    %3 = sdy.manual_computation(%2#1) in_shardings=[<@mesh, [{}, {}]>] out_shardings=[<@mesh, [{}, {}]>]
        manual_axes={"x"} (%y: tensor<3x2xf32>) {
      %4 = stablehlo.slice %y [0:3:2, 0:2] : (tensor<3x2xf32>) -> tensor<2x2xf32>
      sdy.return %4 : tensor<2x2xf32>
    } : (tensor<3x2xf32>) -> tensor<2x2xf32>
    %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
    return %4 : tensor<2xf32> loc(callsite("f"("f.py":1:2 to :9) at fused<"m">[#later, unknown]))
  }
}
#later = loc("g.py":3:4)
"#;

const GENERIC: &str = r#"
"builtin.module"() <{sym_name = "m"}> ({
  "func.func"() <{function_type = (tensor<2x3xf32>, tensor<i32>) -> tensor<2xf32>, sym_name = "main"}> ({
  ^bb0(%x: tensor<2x3xf32>, %i: tensor<i32>):
    %0 = "stablehlo.constant"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
    %1 = "stablehlo.transpose"(%x) <{permutation = array<i64: 1, 0>}> : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %count, %2 = "stablehlo.while"(%i, %1) ({
    ^bb0(%a: tensor<i32>, %b: tensor<3x2xf32>):
      %c = "stablehlo.compare"(%a, %i) <{comparison_direction = #stablehlo<comparison_direction LT>}>
        : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "stablehlo.return"(%c) : (tensor<i1>) -> ()
    }, {
    ^bb0(%a: tensor<i32>, %b: tensor<3x2xf32>):
      %c = "chlo.erf"(%b) : (tensor<3x2xf32>) -> tensor<3x2xf32>
      "stablehlo.return"(%a, %c) : (tensor<i32>, tensor<3x2xf32>) -> ()
    }) : (tensor<i32>, tensor<3x2xf32>) -> (tensor<i32>, tensor<3x2xf32>)
    %3 = "stablehlo.slice"(%2) <{limit_indices = array<i64: 3, 2>, start_indices = array<i64: 0, 0>,
      strides = array<i64: 2, 1>}> : (tensor<3x2xf32>) -> tensor<2x2xf32>
    %4 = "stablehlo.reduce"(%3, %0) <{dimensions = array<i64: 0>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%c) : (tensor<f32>) -> ()
    }) : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
    "func.return"(%4) : (tensor<2xf32>) -> ()
  }) : () -> ()
}) : () -> ()
"#;

#[test]
fn forms_and_line_endings_make_no_difference() {
    let expected = listing(read(GENERIC));
    assert!(expected.contains("erf") && expected.contains("slice"), "{expected}");
    assert_eq!(listing(read(PRETTY)), expected);
    assert_eq!(listing(read(format!("\u{feff}{}", PRETTY.replace('\n', "\r\n")))), expected);
}

#[test]
fn checks_have_their_bounds() {
    let text = "func.func @main(%x: tensor<f32>) {
      check.expect_close %x, %x, max_ulp_difference = 18446744073709551615, min_ulp_difference = 2
        : tensor<f32>, tensor<f32>
      check.expect_almost_eq %x, %x, tolerance = 0.5 : tensor<f32>
      check.expect_almost_eq_const %x, dense<1.0> : tensor<f32> {tolerance = 2.5e-1 : f64}
      check.expect_eq_const %x, dense<1.0> : tensor<f32>
      func.return
    }";
    let kinds: Vec<_> = read(text).unwrap().checks.iter().map(|check| check.kind).collect();
    let almost = |tolerance| CheckKind::AlmostEqual { tolerance };
    assert_eq!(
        kinds,
        [CheckKind::Close { min_ulps: 2, max_ulps: u64::MAX }, almost(0.5), almost(0.25), CheckKind::Equal]
    );
}

#[test]
fn literals_have_the_bytes_that_they_spell() {
    let cases: &[(&str, &str, &[u8])] = &[
        ("dense<[[1, -1], // ] >\n [255, 0x10]]>", "2x2xi8", &[1, 255, 255, 16]),
        ("dense<[-8, 7]>", "2xi4", &[8, 7]),
        ("dense<18446744073709551615>", "ui64", &[255; 8]),
        ("dense<[true, false, 1]>", "3xi1", &[1, 0, 1]),
        ("dense<\"0x05\">", "3xi1", &[1, 0, 1]),
        ("dense<\"0x010001\">", "3xi1", &[1, 0, 1]),
        ("dense<\"0xFF\">", "10xi1", &[1; 10]),
        ("dense<\"0xaB01\">", "2xi16", &[0xab, 1, 0xab, 1]),
        ("dense<[0x7E01, -0.0, 1.]>", "3xf16", &[1, 0x7e, 0, 0x80, 0, 0x3c]),
        ("dense<(1.0, 0xFF800000)>", "complex<f32>", &[0, 0, 0x80, 0x3f, 0, 0, 0x80, 0xff]),
        ("dense<>", "0x3xf32", &[]),
        ("dense<[[], []]>", "2x0xf32", &[]),
    ];
    for (literal, ty, bytes) in cases {
        assert_eq!(only_result(&constant_program(literal, &format!("tensor<{ty}>"))).bytes(), *bytes, "{literal}");
    }
    let blobs = "{-# dialect_resources: { builtin: { unused: \"0x01000000\", a.b_2: \"0x040000000100FFFF\" } } #-}";
    assert_eq!(
        only_result(&(constant_program("dense_resource<a.b_2>", "tensor<2xi16>") + blobs)).bytes(),
        [1, 0, 255, 255]
    );
}

/// Each midpoint between two floats, and the numbers beside it that are too close for f64 to tell apart.
#[test]
fn decimals_are_rounded_once() {
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype.is_float() && dtype != DType::F64) {
        let (mut texts, mut expected) = (Vec::new(), Vec::new());
        for bits in (0..1_u64 << (dtype.bits() - 1)).step_by((1 << dtype.bits().saturating_sub(10)) | 1) {
            let [low, high] = [bits, bits + 1].map(|bits| Scalar::from_bits(dtype, bits).to_f64());
            if !(low < high && high.is_finite()) {
                continue;
            }
            let middle = format!("{:.200e}", low.midpoint(high));
            let (digits, exponent) = middle.split_once('e').unwrap();
            let last = digits.rfind(|digit| ('1'..='9').contains(&digit)).unwrap();
            let lowered = char::from(digits.as_bytes()[last] - 1);
            texts.push(format!("{}{lowered}{}e{exponent}", &digits[..last], digits[last + 1..].replace('0', "9")));
            texts.push(format!("{digits}1e{exponent}"));
            expected.extend([bits, bits + 1]);
            // A float that is only an exponent has no even mantissa to round to.
            if dtype != DType::F8E8M0FNU {
                texts.push(middle);
                expected.push(bits.next_multiple_of(2));
            }
        }
        let ty = format!("tensor<{}x{dtype}>", texts.len());
        let literal = only_result(&constant_program(&format!("dense<[{}]>", texts.join(", ")), &ty));
        for (position, (text, bits)) in texts.iter().zip(expected).enumerate() {
            assert_eq!(literal.get(position).bits(), bits, "{text} as {dtype}");
        }
    }
}

#[test]
fn ops_have_their_own_location_or_else_their_place_in_the_file() {
    let text = r#"func.func @main(%x: tensor<f32> loc("\CE\B1")) -> tensor<f32> {
      %0 = stablehlo.sine %x : tensor<f32> loc("jit(f)/sin"(#stack))
      %1 = stablehlo.cosine %0 : tensor<f32>
      return %1 : tensor<f32>
    }
    #position = loc("f.py":7:30 to 8:2)
    #stack = loc(callsite("f"(#position) at fused["g.py":3, "h.py":1:1]))"#;
    let module = Source::parse_text(text, "a.mlir", 11).unwrap().import(None, ImportOptions::default()).unwrap();
    let frames = |node: usize| -> Vec<String> {
        let frames = module.graph.nodes()[node].location.frames();
        frames.map(|frame| format!("{} {}:{}:{}", frame.function, frame.file, frame.line, frame.column)).collect()
    };
    assert_eq!(frames(1), ["f f.py:7:30", " g.py:3:0"]);
    assert_eq!(frames(2), [" a.mlir:13:7"]);
    assert_eq!(module.parameter_names, [Some("\u{3b1}".into())]);
}

#[test]
fn an_error_shows_its_line() {
    assert_eq!(
        error("func.func @main() {\r\n\t\"a.\u{e9}\"(%y) : (tensor<f32>) -> ()\r\n}"),
        "a.mlir:2:8: this value is not defined here\n   \"a.\u{e9}\"(%y) : (tensor<f32>) -> ()\n         ^"
    );
    let ones = "1, ".repeat(5000);
    let message = error(constant_program(&format!("dense<[{ones}x, {ones}1]>"), "tensor<10002xi8>"));
    let [head, line, caret] = message.lines().collect::<Vec<_>>()[..] else { panic!("{message}") };
    assert_eq!(head, "a.mlir:2:15032: expected a number");
    assert!(line.len() < 200 && line.find('x') == caret.find('^'), "{message}");
}

#[test]
fn errors_name_their_causes() {
    let body = |ops: &str| format!("func.func @main(%x: tensor<f32>) {{\n{ops}\nreturn\n}}");
    let cases = [
        (body("%x = stablehlo.abs %x : tensor<f32>"), "this value is defined twice"),
        (body("%0 = stablehlo.abs %x#1 : tensor<f32>"), "there are only 1 results"),
        (body("%0:2 = stablehlo.abs %x : tensor<f32>"), "this op has 1 results, but 2 are named"),
        (body("%0 = stablehlo.abs %x : tensor<f64>"), "operand 0 is tensor<f32>, not tensor<f64>"),
        (body("%0 = stablehlo.abs %x : tensor<f32> loc(#a)"), "this alias is not defined"),
        (body("%0 = stablehlo.abs %x : tensor<f32> loc(#a)") + "#a = loc(\"n\"(#a))", "contains itself"),
        (body("%0 = arith.negf %x : f32"), "op arith.negf is not supported"),
        ("func.func @main() -> tensor<f32> { return }".into(), "0 returned values are given 1 types"),
        ("func.func @main() {\n".into(), "a.mlir:1:20: expected an op, but the text ends"),
        (constant_program("dense<256>", "tensor<i8>"), "not a value of dtype i8"),
        (constant_program("dense<-1>", "tensor<ui8>"), "not a value of dtype ui8"),
        (constant_program("dense<1.5>", "tensor<i32>"), "not a value of dtype i32"),
        (constant_program("dense<[[1], [2, 3]]>", "tensor<2x1xi8>"), "expected 1 items along axis 1"),
        (constant_program("dense<[1]>", "tensor<99999999999x99999999999xi8>"), "expected `[`"),
        (constant_program("dense<\"0x0102\">", "tensor<99999999999xi8>"), "2 bytes do not make"),
        (constant_program("dense<\"0x0g\">", "tensor<i8>"), "hexadecimal digits"),
        (constant_program("dense<1>", "tensor<99999999999999999999xi8>"), "too large a number"),
        (constant_program("dense<1>", "tensor<99999999999x99999999999xi8>"), "too large"),
        (constant_program("dense_resource<absent>", "tensor<2xi8>"), "not in the file"),
    ];
    for (text, cause) in cases {
        assert!(error(&text).contains(cause), "{text}\ngives {}", error(&text));
    }
}

#[test]
fn deep_nesting_is_refused() {
    let deep = |start: &str, level: &str| start.to_owned() + &level.repeat(100_000);
    let aliases = (1..100_000).map(|level| format!("#a{level} = [#a{}]\n", level - 1)).collect::<String>();
    let texts = [
        deep("", "module {"),
        deep("", "\"a.b\"() ({"),
        deep("#a = ", "["),
        deep("#a = ", "{a = "),
        deep("!a = ", "tuple<"),
        deep("!a = ", "("),
        deep("#a = loc(", "callsite("),
        "#a0 = 1\n".to_owned() + &aliases,
    ];
    for text in texts {
        let error = read(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("deep"), "{error}");
    }
}

#[test]
fn damaged_text_is_read_or_refused() {
    const PIECES: &[&str] =
        &["(", ")", "{", "}", "<", ">", "[", "\"", "\\", "%", "#", ":", "-", "0", "9999999999999999999", "\u{e9}", "/"];
    let handwritten = std::fs::read_to_string("tests/fixtures/handwritten.mlir").unwrap();
    let mut rng = fastrand::Rng::with_seed(3);
    for text in [PRETTY, GENERIC, &handwritten] {
        for end in 0..text.find("return").unwrap() {
            assert!(read(&text[..end]).is_err(), "{}", &text[..end]);
        }
        for _ in 0..3000 {
            let (mut damaged, start) = (text.to_owned(), rng.usize(..text.len() - 3));
            damaged.replace_range(start..start + rng.usize(..3), PIECES[rng.usize(..PIECES.len())]);
            assert!(read(&damaged).err().is_none_or(|error| error.kind() != ErrorKind::Internal), "{damaged}");
        }
    }
}
