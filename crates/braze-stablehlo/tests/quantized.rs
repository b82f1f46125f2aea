//! Reading and refusing quantized types. The Python tests hold each kind of op against NumPy.

use braze_ir::{DType, ErrorKind, Op};
use braze_stablehlo::{CheckKind, ImportOptions, Module, Source};

fn import(bytes: &[u8]) -> braze_ir::Result<Module> {
    Source::parse(bytes, "test.mlir")?.import(None, ImportOptions::default())
}

#[test]
fn text_and_bytecode_give_one_product_of_bytes() {
    for bytes in [&include_bytes!("fixtures/quantized.mlir")[..], include_bytes!("fixtures/quantized.mlirbc")] {
        let graph = import(bytes).unwrap().graph;
        let dots = graph.nodes().iter().filter(|node| matches!(node.op, Op::Dot(_)));
        let dtypes =
            dots.map(|dot| (dot.operands.iter().map(|&it| graph.ty(it).dtype).collect(), dot.op.accumulator()));
        assert_eq!(Vec::from_iter(dtypes), [(vec![DType::U8, DType::I8], Some(DType::I32))]);

        // Less its zero point, the left operand is [[2, -128, 2], [120, 0, -4]].
        let results = braze_reference::evaluate(&graph, &[]).unwrap();
        let integers = results.iter().map(|it| (0..it.ty().elements()).map(|at| it.get(at).to_i128()).collect());
        assert_eq!(Vec::<Vec<_>>::from_iter(integers), [vec![22, -148, 80, 40], vec![-7, 2, 6]]);
    }
}

#[test]
fn check_eq_is_exact_for_integers_alone() {
    for (dtype, expected) in [("i8", CheckKind::Equal), ("f32", CheckKind::AlmostEqual { tolerance: 1e-4 })] {
        let text = format!(
            "!x = tensor<2x{dtype}> func.func @main(%x: !x, %y: !x) -> tensor<i1> {{
               %0 = stablehlo.custom_call @check.eq(%x, %y) : (!x, !x) -> tensor<i1> return %0 : tensor<i1> }}"
        );
        assert_eq!(Vec::from_iter(import(text.as_bytes()).unwrap().checks.iter().map(|it| it.kind)), [expected]);
    }
}

fn assert_refused(text: &str, kind: ErrorKind, cause: &str) {
    let error = import(text.as_bytes()).expect_err(text);
    assert!(error.kind() == kind && error.to_string().contains(cause), "{text}\n{:?}: {error}", error.kind());
}

#[test]
fn a_type_is_refused_with_its_fault() {
    use ErrorKind::{Invalid, Unsupported};
    for (element, kind, cause) in [
        ("uniform<i8:f32, 0.0>", Invalid, "the scale 0.0 is not a positive, finite f32"),
        ("uniform<i8:f32, -1.0>", Invalid, "the scale -1.0"),
        ("uniform<i8:f16, 1.0e-9>", Invalid, "not a positive, finite f16"),
        ("uniform<i8:f16, 1.0e9>", Invalid, "not a positive, finite f16"),
        ("uniform<i8:f32, 1.0:128>", Invalid, "the zero point 128 is not within -128:127"),
        ("uniform<u8<1:255>:f32, 1.0>", Invalid, "the zero point 0 is not within 1:255"),
        ("uniform<i4<-9:7>:f32, 1.0>", Invalid, "-9:7 is not a range within i4"),
        ("uniform<i8<5:5>:f32, 1.0:5>", Invalid, "5:5 is not a range"),
        ("uniform<i8:i32, 1.0>", Invalid, "must express a float"),
        ("uniform<i8:f32:0, {1.0}>", Invalid, "no axis 0 of that extent"),
        ("uniform<i8:f32:1, {1.0, 2.0}>", Invalid, "no axis 1"),
        ("uniform<i8:f32:0, 1.0>", Invalid, "expected `{`"),
        ("uniform<i8:f32>", Invalid, "expected `,`"),
        ("uniform<i3:f32, 1.0>", Unsupported, "quantization to i3"),
        ("uniform<i64:f32, 1.0>", Unsupported, "quantization to i64"),
        ("uniform<f8E4M3FN:f32, 1.0>", Unsupported, "quantization to f8E4M3FN"),
        ("uniform<i8:f80, 1.0>", Unsupported, "dtype f80"),
        ("uniform<i8:f32:{0:1}, {1.0, 2.0}>", Unsupported, "quantization in blocks"),
        ("calibrated<f32<-1.0:1.0>>", Unsupported, "type !quant.calibrated"),
    ] {
        assert_refused(&format!("func.func @main(%x: tensor<2x!quant.{element}>) {{ return }}"), kind, cause);
    }
}

#[test]
fn an_op_is_refused_with_its_fault() {
    use ErrorKind::{Invalid, Unsupported};
    const SAME: &str = "expected the same quantization on both sides";
    let dot = "stablehlo.dot_general";
    for (op, kind, cause) in [
        ("stablehlo.uniform_quantize %f : (!f) -> !f", Invalid, "expected a quantized result"),
        ("stablehlo.uniform_quantize %i : (!i) -> !q", Invalid, "gives a tensor<2x2xi8>"),
        ("stablehlo.uniform_quantize %f : (!f) -> !h", Invalid, "declares a tensor<2x2x!quant.uniform<i8:f16, 1.0:0>>"),
        ("stablehlo.uniform_dequantize %i : (!i) -> !f", Invalid, "expected a quantized operand"),
        ("stablehlo.uniform_dequantize %q : (!q) -> !r", Invalid, "gives a tensor<2x2xf32>"),
        ("stablehlo.convert %q : (!q) -> !f", Invalid, "need `uniform_quantize` or `uniform_dequantize`"),
        ("stablehlo.add %q, %f : (!q, !f) -> !q", Invalid, "only quantized tensors, or none"),
        ("stablehlo.add %q, %r : !q", Invalid, "operand 1 is tensor<2x2x!quant.uniform<i8:f32, 2.0:0>>"),
        ("stablehlo.reverse %q, dims = [0] : (!q) -> !r", Invalid, SAME),
        ("stablehlo.reverse %q, dims = [0] : (!q) -> !i", Invalid, SAME),
        ("stablehlo.reverse %a, dims = [0] : !a", Invalid, "per tensor, and not per axis"),
        ("stablehlo.transpose %a, dims = [1, 0] : (!a) -> !a", Invalid, SAME),
        ("stablehlo.reshape %a : (!a) -> !b", Invalid, SAME),
        ("stablehlo.broadcast_in_dim %a, dims = [0, 1] : (!a) -> !b", Invalid, SAME),
        ("stablehlo.concatenate %q, %i, dim = 0 : (!q, !i) -> tensor<4x2x!e>", Invalid, SAME),
        ("stablehlo.dynamic_slice %q, %s, %s, sizes = [2, 2] : (!q, !s, !s) -> !q", Invalid, "cannot be quantized"),
        ("func.call @other(%r) : (!r) -> !q", Invalid, SAME),
        ("func.call @other(%q) : (!q) -> !r", Invalid, SAME),
        (r#""stablehlo.if"(%p) ({stablehlo.return %q : !q}, {stablehlo.return %r : !r}) : (!p) -> !q"#, Invalid, SAME),
        (&format!("{dot} %q, %f, contracting_dims = [1] x [0] : (!q, !f) -> !q"), Invalid, "a quantized right operand"),
        (&format!("{dot} %f, %q, contracting_dims = [1] x [0] : (!f, !q) -> !q"), Invalid, "or neither"),
        (&format!("{dot} %q, %q, contracting_dims = [1] x [0] : (!q, !q) -> !h"), Invalid, "one expressed dtype"),
        (&format!("{dot} %q, %a, contracting_dims = [1] x [0] : (!q, !a) -> !q"), Invalid, "axis 0, which is summed"),
        (&format!("{dot} %q, %q, contracting_dims = [7] x [0] : (!q, !q) -> !q"), Invalid, "contracting axes"),
        (&format!("{dot} %q, %b, contracting_dims = [1] x [0] : (!q, !b) -> !s"), Invalid, "gives the shape [2, 2]"),
        (r#"stablehlo.einsum %q, %q, config = "ab,bc->ac" : (!q, !q) -> !q"#, Unsupported, "einsum: quantized types"),
    ] {
        let text = format!(
            "!e = !quant.uniform<i8:f32, 1.0> !q = tensor<2x2x!e> !s = tensor<!e> !p = tensor<i1>
             !r = tensor<2x2x!quant.uniform<i8:f32, 2.0>> !h = tensor<2x2x!quant.uniform<i8:f16, 1.0>>
             !a = tensor<2x2x!quant.uniform<i8:f32:0, {{1.0, 2.0}}>> !f = tensor<2x2xf32>
             !b = tensor<2x2x!quant.uniform<i8:f32:1, {{1.0, 2.0}}>> !i = tensor<2x2xi8>
             func.func private @other(%q: !q) -> !q {{ return %q : !q }}
             func.func @main(%q: !q, %r: !r, %a: !a, %b: !b, %s: !s, %f: !f, %i: !i, %p: !p) {{ %0 = {op} return }}"
        );
        assert_refused(&text, kind, cause);
    }
}
