use crate::support::{Folder, SUBTRACT};
use serde_json::Value;

/// Its product is too large to join the loop's kernel, so the loop is a step that runs three times.
const POWER: &str = "func.func @main(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %m = %x) : tensor<i32>, tensor<256x256xf32> cond {
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %product = stablehlo.dot_general %m, %x, contracting_dims = [1] x [0] : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
    stablehlo.return %next, %product : tensor<i32>, tensor<256x256xf32>
  }
  return %0#1 : tensor<256x256xf32>
}
";

#[test]
fn each_stage_is_shown() {
    let folder = Folder::new();
    folder.write("f.mlir", SUBTRACT);
    for (stage, expected) in
        [("graph", "stablehlo.subtract"), ("plan", "arena of"), ("kernels", "kernel 0:"), ("asm", "sub")]
    {
        folder.says(&format!("show f.mlir --stage {stage}"), 0, expected);
    }
    folder.write("again.mlir", folder.braze("show f.mlir", 0)).says("show again.mlir", 0, "stablehlo.subtract");
}

#[test]
fn arguments_are_bound_as_constants_by_name_or_position() {
    let scale = r#"func.func @main(%x: tensor<512xf32> loc("x"), %v: tensor<512xf32> loc("p['v']")) -> tensor<512xf32> {
      %0 = stablehlo.rsqrt %v : tensor<512xf32>
      %1 = stablehlo.multiply %x, %0 : tensor<512xf32>
      return %1 : tensor<512xf32>
    }"#;
    let folder = Folder::new();
    assert_eq!(folder.write("f.mlir", scale).braze("show f.mlir --stage preparations", 0), "");
    for key in ["p", "p.v", "1", "arg1,p"] {
        folder.says(&format!("show f.mlir --stage preparations --const {key}"), 0, "from Parameter(1)\n");
    }
    folder.says("bench f.mlir --runs 2 --const p", 0, "prepared          2.00 KiB");
    for key in ["q", "p.w", "2"] {
        folder.says(&format!("run f.mlir --const {key}"), 3, &format!("--const {key} stands for none of the 2"));
    }
}

#[test]
fn a_drawing_has_every_op_and_no_edge_without_ends() {
    let drawing = Folder::new().write("f.mlir", POWER).braze("show f.mlir --stage dot", 0);
    assert!(drawing.contains(r#"[label="dot_general\ntensor<256x256xf32>\nf.mlir:10"]"#), "{drawing}");
    assert_eq!(drawing.matches("subgraph").count(), 2);
    let edges = drawing.lines().filter_map(|line| line.split(['[', ';']).next()?.split_once("->"));
    let ends: Vec<&str> = edges.flat_map(|(from, to)| [from.trim(), to.trim()]).collect();
    assert!(ends.len() > 10 && ends.iter().all(|end| drawing.contains(&format!("\n  {end} [label="))), "{drawing}");
}

#[test]
fn a_profile_counts_steps_and_nests_them_in_time() {
    let folder = Folder::new();
    // With this generator, the product is a step of its own on any machine.
    let mut command = folder.write("f.mlir", POWER).command("bench f.mlir --runs 5 --trace trace.json");
    let output = command.env("BRAZE_GENERATOR", "cranelift").output().unwrap();
    assert!(output.status.success());
    let report = String::from_utf8(output.stdout).unwrap();
    for expected in ["decompose", "of 5 run(s)", "arguments       256.00 KiB"] {
        assert!(report.contains(expected), "{report}");
    }
    assert!(
        report.lines().any(|line| line.contains(" 3  dot_general f32[256,256]") && line.ends_with("f.mlir:10")),
        "{report}"
    );

    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    let spans = |name: &str| -> Vec<[f64; 2]> {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let named = events.filter(|event| event["tid"] == 1 && event["name"].as_str().unwrap().starts_with(name));
        named.map(|event| ["ts", "dur"].map(|key| event[key].as_f64().unwrap())).map(|[a, b]| [a, a + b]).collect()
    };
    let is_within = |inner: [f64; 2], outer: [f64; 2]| outer[0] <= inner[0] && inner[1] <= outer[1] + 1e-6;
    assert_eq!((spans("read")[0][0], spans("dot_general").len()), (0.0, 3));
    assert!(is_within(spans("while")[0], spans("run")[0]));
    assert!(spans("dot_general").into_iter().all(|product| is_within(product, spans("while")[0])));
}
