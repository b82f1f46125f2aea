//! The importer, on programs written as text.

use braze_ir::{DType, ErrorKind, Graph, Literal, Op, Scalar};
use braze_reference::evaluate;
use braze_stablehlo::{CheckKind, ImportOptions, Module, Source};

const HIDDEN: ImportOptions = ImportOptions { hide_constants: true };

fn import(text: &str, entry: Option<&str>, options: ImportOptions) -> braze_ir::Result<Module> {
    Source::parse_text(text, "test.mlir", 1)?.import(entry, options)
}

#[test]
fn self_checking_functions_pass() {
    let source = Source::parse(include_bytes!("fixtures/checked.mlir"), "checked.mlir").unwrap();
    for function in source.functions().into_iter().filter(|function| !function.is_called) {
        for options in [ImportOptions::default(), HIDDEN] {
            let module = source.import(Some(function.name), options).unwrap_or_else(|error| panic!("{error}"));
            let results = evaluate(&module.graph, &[]).unwrap();
            assert!(!module.checks.is_empty() && results.len() == 2 * module.checks.len());
            for (position, [actual, expected]) in results.as_chunks().0.iter().enumerate() {
                assert_eq!(actual, expected, "check {position} of {}", function.name);
            }
        }
    }
}

#[test]
fn checks_follow_the_results_in_order() {
    let text = r#"
        func.func private @inner(%x: tensor<f32>) -> tensor<f32> {
          stablehlo.custom_call @check.expect_close(%x, %x) : (tensor<f32>, tensor<f32>) -> ()
          %0 = stablehlo.negate %x : tensor<f32>
          return %0 : tensor<f32>
        }
        func.func @main() -> tensor<f32> {
          %0 = stablehlo.constant dense<1.0> : tensor<f32>
          check.expect_almost_eq_const %0, dense<2.0> : tensor<f32> {tolerance = 0.5 : f64}
          %1 = call @inner(%0) : (tensor<f32>) -> tensor<f32>
          check.expect_almost_eq %1, %0 : tensor<f32>
          return %1 : tensor<f32>
        }"#;
    let module = import(text, None, ImportOptions::default()).unwrap();
    let kinds: Vec<_> = module.checks.iter().map(|check| check.kind).collect();
    let [loose, default] = [0.5, 1e-4].map(|tolerance| CheckKind::AlmostEqual { tolerance });
    assert_eq!(kinds, [loose, CheckKind::Close { min_ulps: 0, max_ulps: 3 }, default]);
    let results: Vec<_> = evaluate(&module.graph, &[]).unwrap().iter().map(|result| result.get(0).to_f64()).collect();
    assert_eq!(results, [-1.0, 1.0, 2.0, 1.0, 1.0, -1.0, 1.0]);
    assert_eq!(module.result_names.len(), 1);
}

#[test]
fn constants_are_hidden_except_from_element_regions() {
    let text = "
        func.func private @one() -> tensor<f32> {
          %0 = stablehlo.constant dense<1.0> : tensor<f32>
          return %0 : tensor<f32>
        }
        func.func @main(%x: tensor<4xf32>) -> tensor<f32> {
          %0 = call @one() : () -> tensor<f32>
          %two = stablehlo.constant dense<2.0> : tensor<f32>
          %1 = stablehlo.reduce(%x init: %0) across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
            reducer(%a: tensor<f32>, %b: tensor<f32>) {
              %2 = func.call @one() : () -> tensor<f32>
              %3 = stablehlo.add %2, %two : tensor<f32>
              stablehlo.return %3 : tensor<f32>
            }
          return %1 : tensor<f32>
        }";
    fn barriers(graph: &braze_ir::Graph) -> usize {
        let count =
            |op: &Op| usize::from(*op == Op::Materialize) + op.regions().map(|region| barriers(region)).sum::<usize>();
        graph.nodes().iter().map(|node| count(&node.op)).sum()
    }
    assert_eq!(barriers(&import(text, None, ImportOptions::default()).unwrap().graph), 0);
    let graph = import(text, None, HIDDEN).unwrap().graph;
    assert_eq!(barriers(&graph), 2);
    assert_eq!(graph.definition(graph.results()[0]).op.regions().map(|body| barriers(body)).sum::<usize>(), 0);
}

#[test]
fn the_entry_is_main_or_the_only_public_function() {
    let entry =
        |text: &str, name| import(text, name, HIDDEN).map(|module| module.name).map_err(|error| error.to_string());
    let one_public = "func.func private @f() { return } func.func @g() { call @f() : () -> () return }";
    assert_eq!(entry(one_public, None).unwrap(), "g");
    assert_eq!(entry(one_public, Some("f")).unwrap(), "f");
    assert_eq!(entry(one_public, Some("h")).unwrap_err(), "there is no function `h`: the module has f, g");
    let two_public = one_public.replace("private ", "");
    assert!(entry(&two_public, None).unwrap_err().ends_with("the module has f, g"));
    assert_eq!(entry(&two_public.replace("@f", "@main"), None).unwrap(), "main");
}

/// The mean, the standard deviation, the least and the greatest of many samples.
fn statistics(distribution: &str, dtype: &str, [a, b]: [&str; 2]) -> [f64; 4] {
    let text = format!(
        "func.func @main() -> tensor<4000x{dtype}> {{
          %a = stablehlo.constant dense<{a}> : tensor<{dtype}>
          %b = stablehlo.constant dense<{b}> : tensor<{dtype}>
          %shape = stablehlo.constant dense<4000> : tensor<1xi64>
          %0 = stablehlo.rng %a, %b, %shape, distribution = {distribution}
            : (tensor<{dtype}>, tensor<{dtype}>, tensor<1xi64>) -> tensor<4000x{dtype}>
          return %0 : tensor<4000x{dtype}>
        }}"
    );
    let results = evaluate(&import(&text, None, HIDDEN).unwrap().graph, &[]).unwrap();
    let samples = (0..4000).map(|position| results[0].get(position).to_f64());
    let mean = samples.clone().sum::<f64>() / 4000.0;
    let variance = samples.clone().map(|sample| (sample - mean).powi(2)).sum::<f64>() / 4000.0;
    [mean, variance.sqrt(), samples.clone().fold(f64::MAX, f64::min), samples.fold(f64::MIN, f64::max)]
}

#[test]
fn rng_follows_its_distribution() {
    let [mean, deviation, ..] = statistics("NORMAL", "f32", ["5.0", "2.0"]);
    assert!((mean - 5.0).abs() < 0.15 && (deviation - 2.0).abs() < 0.1, "{mean}, {deviation}");
    let [mean, _, least, greatest] = statistics("UNIFORM", "bf16", ["1.0", "2.0"]);
    assert!((mean - 1.5).abs() < 0.03 && least == 1.0 && greatest < 2.0, "{mean}, {least}, {greatest}");
    let [mean, _, least, greatest] = statistics("UNIFORM", "i8", ["-100", "101"]);
    assert!(mean.abs() < 4.0 && (least, greatest) == (-100.0, 100.0), "{mean}, {least}, {greatest}");
}

#[test]
fn refusals_name_what_is_wrong() {
    use ErrorKind::{Invalid, Unsupported};
    let cases = [
        (
            "stablehlo.dynamic_reshape %x, %two : (!x, !n) -> tensor<4xf32>",
            Invalid,
            "needs [4] as `output_shape`, got [2]",
        ),
        ("stablehlo.dynamic_reshape %x, %n : (!x, !n) -> tensor<?xf32>", Unsupported, "dynamic shape"),
        ("stablehlo.dynamic_pad %x, %s, %n, %n, %n : (!x, !s, !n, !n, !n) -> !x", Unsupported, "is not constant"),
        ("stablehlo.bitcast_convert %x : (!x) -> tensor<2xcomplex<f32>>", Invalid, "both dtypes or neither"),
        ("stablehlo.compare LT, %n, %n, UNSIGNED : (!n, !n) -> tensor<1xi1>", Invalid, "cannot be UNSIGNED"),
        ("stablehlo.dot %x, %s : (!x, !s) -> !x", Invalid, "ranks of 1 or 2"),
        (r#""stablehlo.after_all"(%x) : (!x) -> !stablehlo.token"#, Invalid, "expected tokens"),
        (r#""stablehlo.all_gather"(%x) {all_gather_dim = 1} : (!x) -> !x"#, Invalid, "an axis below 1"),
        ("stablehlo.cholesky %x : !x", Invalid, "rank of at least 2"),
        ("chlo.broadcast_add %x, %s : (!x, !s) -> tensor<2x4xf32>", Invalid, "gives a tensor<4xf32>"),
        (r#""stablehlo.unary_einsum"(%x) {einsum_config = "ab->a"} : (!x) -> !x"#, Invalid, "does not label each axis"),
        (r#""stablehlo.infeed"() : () -> !x"#, Unsupported, "stablehlo.infeed"),
        (
            r#""stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (!x) -> !x"#,
            Invalid,
            "there is no replica 1: the program has 1",
        ),
        (
            r#""stablehlo.batch_norm_inference"(%x, %x, %x, %x, %s) {feature_index = 0, epsilon = 0.0}
                : (!x, !x, !x, !x, !s) -> !x"#,
            Invalid,
            "expected operand 4 to be tensor<4xf32>",
        ),
        (
            r#""stablehlo.sort"(%x) ({ ^bb0(%a: !s, %b: !s):
                %1 = stablehlo.dot %x, %x : (!x, !x) -> !s
                %2 = stablehlo.compare LT, %a, %1 : (!s, !s) -> tensor<i1>
                stablehlo.return %2 : tensor<i1>
            }) : (!x) -> !x"#,
            Unsupported,
            "a computed tensor from outside",
        ),
    ];
    for (op, kind, cause) in cases {
        let text = format!(
            "!x = tensor<4xf32> !s = tensor<f32> !n = tensor<1xi32>
            func.func @main(%x: !x, %s: !s, %n: !n) {{ %two = stablehlo.constant dense<2> : !n
            %0 = {op}
            return }}"
        );
        let error = import(&text, None, ImportOptions::default()).expect_err(op);
        let message = error.to_string();
        assert!(error.kind() == kind && message.contains(cause) && message.contains("at test.mlir:3"), "{message}");
    }
}

fn size(graph: &Graph) -> usize {
    graph.nodes().iter().map(|node| 1 + node.op.regions().map(|region| size(region)).sum::<usize>()).sum()
}

#[test]
fn a_wide_case_does_not_give_every_capture_to_every_branch() {
    const BRANCHES: i64 = 1000;
    let join = |part: fn(i64) -> String| (0..BRANCHES).map(part).collect::<Vec<_>>().join(", ");
    let text = format!(
        r#"func.func @main(%index: tensor<i32>, {}) -> tensor<i32> {{
          %picked = "stablehlo.case"(%index) ({}) : (tensor<i32>) -> tensor<i32>
          return %picked : tensor<i32>
        }}"#,
        join(|branch| format!("%x{branch}: tensor<i32>")),
        join(|branch| format!("{{ stablehlo.return %x{branch} : tensor<i32> }}")),
    );
    let graph = import(&text, None, ImportOptions::default()).unwrap().graph;
    // A flat `case` would have a thousand nodes for each branch.
    assert!(size(&graph) < 40 * BRANCHES as usize, "{} nodes", size(&graph));
    let integer = |number| Literal::from(Scalar::from_i64(DType::I32, number));
    for index in (-1..=BRANCHES).step_by(7).chain([i32::MIN.into(), i32::MAX.into()]) {
        let arguments: Vec<_> = [index].into_iter().chain(0..BRANCHES).map(integer).collect();
        let picked = if (0..BRANCHES).contains(&index) { index } else { BRANCHES - 1 };
        assert_eq!(evaluate(&graph, &arguments).unwrap(), [integer(picked)]);
    }
}

#[test]
fn a_malformed_custom_call_is_refused() {
    let alias = |result: &str, operand| {
        let fields =
            format!("output_tuple_indices = [{result}], operand_index = {operand}, operand_tuple_indices = []");
        format!("#stablehlo.output_operand_alias<{fields}>")
    };
    let aliases = |list: &[String]| format!("output_operand_aliases = [{}]", list.join(", "));
    let layouts = |axes: &str| format!("operand_layouts = [dense<[{axes}]> : tensor<2xindex>, array<i64: 1, 0>]");
    // Each level holds the one before it twice.
    let shared: String = (0..40).map(|level| format!("#d{} = {{a = #d{level}, b = #d{level}}}\n", level + 1)).collect();
    let cases = [
        (aliases(&[alias("0", 2)]), "one of them is missing"),
        (aliases(&[alias("1", 0)]), "to have one type and layout"),
        (aliases(&[alias("0", 0), alias("0", 1)]), "result 0 has two aliases"),
        (aliases(&[alias("0, 0", 0)]), "expected an operand and a result"),
        (aliases(&[alias("0", -1)]), "expected an operand and a result"),
        (format!("{}, {}", aliases(&[alias("0", 0)]), layouts("0, 1")), "to have one type and layout"),
        (layouts("0, 0"), "names each axis"),
        (layouts("1, 2"), "names each axis"),
        (layouts("-1, 0"), "a list of axes for each tensor"),
        ("result_layouts = [array<i64: 1, 0>]".into(), "a list of axes for each tensor"),
        ("called_computations = [@main]".into(), "calling a function is not supported"),
        ("result_tilings = [[array<i64: 2>], []]".into(), "a tiled result is not supported"),
        (r#"backend_config = "opaque""#.into(), "an opaque `backend_config`"),
        ("backend_config = {a = [1, 2]}".into(), "attribute `a` is not supported"),
        ("backend_config = {a = 1, a = 2}".into(), "attribute `a` is given twice"),
        ("backend_config = {a = dense<0> : tensor<1000000000000xf32>}".into(), "take more than"),
        ("backend_config = #d40".into(), "take more than"),
    ];
    for (attributes, cause) in cases {
        let text = format!(
            "#d0 = {{}}\n{shared}
            func.func @main(%x: tensor<2x2xf32>) {{
              %r:2 = stablehlo.custom_call @op(%x, %x) {{{attributes}}}
                : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i32>)
              return
            }}"
        );
        let error = import(&text, None, ImportOptions::default()).expect_err(cause);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
