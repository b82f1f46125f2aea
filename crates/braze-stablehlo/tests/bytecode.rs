//! Reads programs that jaxlib serialized. `fixtures/generate.py` makes them, and records XLA:CPU's results.

use braze_ir::{BinaryOp, DType, Elementwise, Error, ErrorKind, Graph, LibraryOp, Literal, Op, UnaryOp, Value};
use braze_stablehlo::{ImportOptions, Module, Source};
use std::path::Path;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).expect(name)
}

fn read_bytecode(bytes: &[u8]) -> Result<Module, Error> {
    Source::parse(bytes, "fixture")?.import(None, ImportOptions::default())
}

fn read(name: &str) -> Module {
    read_bytecode(&fixture(&format!("{name}.mlirbc"))).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn refusal(name: &str) -> Error {
    read_bytecode(&fixture(&format!("{name}.mlirbc"))).expect_err(name)
}

/// The place of the line in the generating script that ends with a marker.
fn marked_line(marker: &str) -> String {
    let position =
        include_str!("fixtures/generate.py").lines().position(|line| line.ends_with(&format!("# line: {marker}")));
    format!("at generate.py:{} in", position.expect(marker) + 1)
}

fn ops(graph: &Graph) -> Vec<Op> {
    graph.nodes().iter().map(|node| node.op.clone()).collect()
}

fn assert_matches_xla(name: &str) {
    assert_graph_matches_xla(name, &read(name).graph);
}

fn assert_graph_matches_xla(name: &str, graph: &Graph) {
    let data = fixture(&format!("{}.data", name.split('.').next().unwrap()));
    let mut rest = &data[..];
    let mut next = |&value: &Value| {
        let ty = graph.ty(value);
        Literal::new(ty.clone(), rest.split_off(..ty.bytes()).unwrap()).unwrap()
    };
    let arguments: Vec<_> = graph.parameters().iter().map(&mut next).collect();
    let expected: Vec<_> = graph.results().iter().map(&mut next).collect();
    assert!(rest.is_empty(), "{name}: results are missing");

    let actual = braze_reference::evaluate(graph, &arguments).unwrap();
    for (result, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
        for position in 0..expected.ty().elements() {
            let (actual, expected) = (actual.get(position), expected.get(position));
            let error = (actual.to_f64() - expected.to_f64()).abs() / expected.to_f64().abs().max(1.0);
            let agrees = actual == expected || (expected.dtype() == DType::F32 && error < 1e-5);
            assert!(agrees, "{name}: element {position} of result {result} is {actual}, not {expected}");
        }
    }
}

#[test]
fn programs_compute_what_xla_does() {
    ["elementwise", "shapes", "reductions", "products", "control", "placed", "dtypes"]
        .into_iter()
        .for_each(assert_matches_xla);
}

#[test]
fn ops_that_jax_never_emits_compute_what_xla_does() {
    assert_matches_xla("handwritten");
    let composed =
        Source::parse(&fixture("composed.mlir"), "composed.mlir").unwrap().import(None, ImportOptions::default());
    assert_graph_matches_xla("composed", &composed.unwrap().graph);
}

#[test]
fn a_reduction_works_in_the_dtype_of_its_region() {
    let results = braze_reference::evaluate(&read("promotion").graph, &[]).unwrap();
    assert_eq!(results[0].get(0).to_f64(), 2051.0);
}

#[test]
fn constants_keep_their_values() {
    ["constants", "constants_oldest_jax"].into_iter().for_each(assert_matches_xla);
}

#[test]
fn older_versions_mean_the_same() {
    let names = ["shapes.1.0.0", "control.0.9.0", "control.0.10.0", "control.0.12.0", "control.0.14.0"];
    names.into_iter().for_each(assert_matches_xla);
}

#[test]
fn unversioned_modules_mean_the_same() {
    for name in ["elementwise", "shapes", "reductions", "products", "control", "placed"] {
        assert_matches_xla(&format!("{name}.plain"));
    }
}

#[test]
fn known_composites_and_custom_calls_are_single_ops() {
    let elementwise = ops(&read("elementwise").graph);
    assert!(elementwise.contains(&UnaryOp::Erf.into()) && elementwise.contains(&UnaryOp::Sinh.into()));
    assert!(ops(&read("reductions").graph).contains(&Op::Library(LibraryOp::TopK(2))));
    let [first, second] = [false, true].map(|second_word| Elementwise::Threefry { second_word }.into());
    assert_eq!(ops(&read("kept_whole").graph)[2..], [UnaryOp::Erfc.into(), BinaryOp::Zeta.into(), first, second]);
}

#[test]
fn the_names_and_the_donations_are_read() {
    assert_eq!(read("control").parameter_names, ["x", "n"].map(|name| Some(name.to_owned())));
    assert_eq!(read("control").result_names[1].as_deref(), Some("result[1]"));
    assert_eq!(read("control").name, "jit_control");
    assert_eq!(read("control").donations, []);
    assert_eq!(read("donations").donations, [(1, Some(2)), (2, None)]);
}

#[test]
fn nodes_keep_their_call_stacks() {
    let graph = read("kept_whole").graph;
    let location = &graph.definition(graph.results()[0]).location;
    let frames: Vec<_> = location.frames().map(|frame| (&*frame.file, &*frame.function)).collect();
    assert_eq!(frames, [("generate.py", "kept_whole"), ("generate.py", "lower")]);
}

#[test]
fn an_unknown_custom_call_keeps_its_target_and_its_source_line() {
    let graph = read("foreign").graph;
    let caller = graph.nodes().iter().find(|node| matches!(node.op, Op::Call(_))).unwrap();
    let call = caller.op.regions().next().unwrap().nodes().last().unwrap();
    assert!(matches!(&call.op, Op::CustomCall(call) if call.target == "mine"));
    let stack = Error::invalid("").at(&call.location.called_from(&caller.location)).to_string();
    assert!(["foreign", "call"].iter().all(|marker| stack.contains(&marked_line(marker))), "{stack}");
}

#[test]
fn refusals_name_the_cause() {
    let cases =
        [("recursion", "recursion, through `f`"), ("deep", "nest more than 64 deep"), ("dynamic", "dynamic shape")];
    for (name, cause) in cases {
        let error = refusal(name);
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{message}");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_later_version_is_refused() {
    let mut bytes = fixture("control.mlirbc");
    let major = bytes.windows(11).position(|window| window == b"StableHLO_v").unwrap() + 11;
    bytes[major] = b'2';
    let error = read_bytecode(&bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("StableHLO 2."), "{error}");
}

#[test]
fn every_truncation_is_invalid() {
    let bytes = fixture("control.mlirbc");
    for length in 0..bytes.len() {
        assert_eq!(read_bytecode(&bytes[..length]).unwrap_err().kind(), ErrorKind::Invalid, "at {length} bytes");
    }
}

#[test]
fn corruption_gives_a_graph_or_an_error() {
    const TRIALS: usize = 3000;
    let mut rng = fastrand::Rng::with_seed(1);
    let names =
        ["control", "constants", "shapes", "reductions", "products", "handwritten", "dtypes", "placed", "quantized"];
    for name in names.into_iter().chain(["control.0.9.0", "shapes.plain", "products.plain", "meshes", "meshes.plain"]) {
        let original = fixture(&format!("{name}.mlirbc"));
        let mut refused = 0;
        for _ in 0..TRIALS {
            let mut bytes = original.clone();
            for _ in 0..rng.usize(1..4) {
                let position = rng.usize(..bytes.len());
                bytes[position] ^= if rng.bool() { 1 << rng.u8(..8) } else { rng.u8(1..) };
            }
            if let Err(error) = read_bytecode(&bytes) {
                assert_ne!(error.kind(), ErrorKind::Internal, "{name}: {error}");
                refused += 1;
            }
        }
        assert!(refused > TRIALS / 4, "{name}: only {refused} corruptions were noticed");
    }
}

#[test]
fn meshes_are_read_from_text_and_from_both_kinds_of_bytecode() {
    for file in ["meshes.mlir", "meshes.mlirbc", "meshes.plain.mlirbc"] {
        let Module { graph, partitioning, .. } =
            read_bytecode(&fixture(file)).unwrap_or_else(|it| panic!("{file}: {it}"));
        let routes = |op| if let Op::Exchange(exchange) = op { Some(format!("{:?}", exchange.routes)) } else { None };
        let expected = [
            "gather [[0, 1, 2, 3], [4, 5, 6, 7]]",
            "gather [[1, 2], [0, 3], [4, 6], [5, 7]]",
            "permute [[0, 7], [7, 1]]",
            "gather [[0, 1, 2, 3, 4, 5, 6, 7]]",
            "gather [[7, 3, 6, 2], [5, 1, 4, 0]]",
        ];
        assert_eq!(Vec::from_iter(ops(&graph).into_iter().filter_map(routes)), expected, "{file}");
        let shardings =
            partitioning.shardings.concat().into_iter().map(|it| format!("{:?} {:?}", it.tiles, it.positions));
        let expected = [
            "[2, 2] [5, 7, 1, 3, 4, 6, 0, 2]",
            "[8] [0, 4, 1, 5, 2, 6, 3, 7]",
            "[1, 8] [0, 1, 2, 3, 4, 5, 6, 7]",
            "[4] [0, 4, 1, 5, 2, 6, 3, 7]",
        ];
        assert_eq!(Vec::from_iter(shardings), expected, "{file}");
    }
}
