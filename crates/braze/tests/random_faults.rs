//! In random graphs, a trap names the op and the element that the reference interpreter names, and changes no result.
//!
//! `SEEDS=a..b` replaces the default seeds.

use braze::{ErrorKind, Generator, Options, Program, Tensor, Traps};
use braze_ir::{
    Action, BinaryOp, Builder, DType, Direction, Elementwise, Frame, Graph, Literal, Location, Mode, Node, Op, Result,
    Scalar, Specials, TensorType, UnaryOp, Value,
};
use braze_reference::{Fault, inquire};
use braze_testgen::{Case, draw};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc;

/// No planted op gives this, so comparing with it uses a result and yet has a known answer.
const NEVER: f64 = 77.0;

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return default };
    let (start, end) = text.split_once("..").expect("SEEDS has the form 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

fn each_options(seed: u64) -> impl Iterator<Item = Options> {
    let generators = Generator::available();
    let options = Options::default().with_threads(1 + 2 * (seed % 2) as usize).with_verification(true);
    generators.map(move |generator| options.clone().with_generator(generator))
}

/// Runs twice, since the first run may change the checks. In half of the programs most arguments are constants, so that
/// some faults lie in what the first run prepares.
fn run(graph: &Graph, arguments: &[Literal], options: &Options) -> Result<Vec<Vec<u8>>> {
    let mut constants = (1..arguments.len()).filter(|_| arguments[0].bytes().len().count_ones().is_multiple_of(2));
    let program = constants.try_fold(Program::from_graph(graph.clone(), Vec::new()), Program::with_constant)?;
    let executable = program.compile(options)?;
    let tensors = arguments.iter().map(|argument| Tensor::from_bytes(argument.ty().clone(), argument.bytes()));
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let [first, second] = [(); 2].map(|()| -> Result<Vec<Vec<u8>>> {
        let results = executable.run(tensors.clone())?;
        Ok(results.iter().map(|result| result.bytes().to_vec()).collect())
    });
    assert!(first.as_ref().map_err(ToString::to_string) == second.as_ref().map_err(ToString::to_string));
    first
}

/// Where two NaNs meet, the order of an instruction's operands decides which comes out. So a NaN may be another NaN.
fn assert_same_bits(actual: &[Vec<u8>], expected: &[Vec<u8>], case: &Case) {
    assert_eq!(actual.len(), expected.len(), "{case}");
    for (result, pair) in actual.iter().zip(expected).enumerate() {
        let dtype = case.graph.ty(case.graph.results()[result]).dtype.real();
        let [actual, expected] = <[_; 2]>::from(pair).map(|bytes| -> Vec<Option<u64>> {
            let elements = bytes.chunks(dtype.bytes()).map(|element| Scalar::read(dtype, element));
            elements.map(|element| (!element.to_f64().is_nan()).then(|| element.bits())).collect()
        });
        let difference = actual.iter().zip(&expected).enumerate().find(|(_, (a, b))| a != b);
        assert!(actual == expected, "result {result} differs at (place, (actual, expected)) {difference:x?}\n{case}");
    }
}

/// What to do to the graph. Nodes go by their lines, which count through loops, branches and callees too.
#[derive(Clone, Copy, PartialEq)]
enum Edit {
    /// Add an op with traps that faults, on which the first result of this line then depends.
    PlantAfter(u32),
    Trap(u32),
    TrapAll,
}

struct Editor {
    edit: Edit,
    action: Action,
    rng: Rng,
    line: u32,
    has_control: bool,
    arguments: Vec<Literal>,
}

impl Editor {
    fn apply(case: &Case, edit: Edit) -> (Graph, Editor) {
        Self::apply_with(case, edit, Action::Raise)
    }

    fn location(&self) -> Location {
        Location::new(Frame { function: "".into(), file: "graph".into(), line: self.line, column: 0 })
    }

    fn trapping(&self, has_traps: bool) -> Mode {
        Mode::default().with(if has_traps { Traps::ALL } else { Traps::NONE }, self.action)
    }

    fn apply_with(case: &Case, edit: Edit, action: Action) -> (Graph, Editor) {
        let rng = Rng::with_seed(case.seed);
        let mut editor = Editor { edit, action, rng, line: 0, has_control: false, arguments: Vec::new() };
        (editor.copy(&case.graph, Some(&case.arguments)).unwrap(), editor)
    }

    /// Only the outermost graph comes with arguments.
    fn copy(&mut self, graph: &Graph, arguments: Option<&[Literal]>) -> Result<Graph> {
        let (mut builder, mut values) = (Builder::new(), Vec::<Value>::new());
        let mut unread = arguments.into_iter().flatten();
        for node in graph.nodes() {
            let mut op = node.op.clone();
            self.has_control |= matches!(op, Op::While { .. } | Op::Case(_));
            match op {
                Op::While { .. } | Op::Case(_) | Op::Call(_) => {
                    op = op.map_regions(|region| Ok(self.copy(region, None)?.into()))?;
                }
                Op::Parameter(_) => self.arguments.extend(unread.next().cloned()),
                _ => {}
            }
            self.line += 1;
            builder.set_location(self.location());
            let is_chosen = [Edit::TrapAll, Edit::Trap(self.line)].contains(&self.edit);
            builder.set_mode(self.trapping(is_chosen && is_covered(graph, node)));
            let operands: Vec<Value> = node.operands.iter().map(|operand| values[operand.index()]).collect();
            let mut results = builder.add_many(op, &operands)?;
            if self.edit == Edit::PlantAfter(self.line) && !results.is_empty() {
                results[0] = self.plant(&mut builder, results[0], arguments.is_some())?;
            }
            values.extend(results);
        }
        Ok(builder.finish(&graph.results().iter().map(|result| values[result.index()]).collect::<Vec<_>>()))
    }

    /// Gives the same elements as `value`, by way of an op with several faulty ones. A select discards all but one.
    fn plant(&mut self, builder: &mut Builder, value: Value, is_outermost: bool) -> Result<Value> {
        use {BinaryOp::*, UnaryOp::*};
        let float = self.rng.choice([DType::F32, DType::F32, DType::F64, DType::F16, DType::BF16]).unwrap();
        let integer = self.rng.choice([DType::I8, DType::I16, DType::I32, DType::I64]).unwrap();
        let largest = Scalar::from_bits(float, float.float_format().unwrap().largest()).to_f64();
        // Each takes one operand, as often as it needs. It has no fault at 1.
        let plants: [(Elementwise, usize, DType, f64); 11] = [
            (Sqrt.into(), 1, float, -2.0),
            (Log.into(), 1, float, 0.0),
            (Log.into(), 1, float, -1.0),
            (Rsqrt.into(), 1, float, 0.0),
            (Exp.into(), 1, float, 800.0),
            (Divide.into(), 2, float, 0.0),
            (Multiply.into(), 2, float, largest),
            (Elementwise::Convert(integer), 1, float, f64::INFINITY),
            (Elementwise::Convert(DType::F16), 1, DType::F32, 7e4),
            (Multiply.into(), 2, integer, 1e30),
            (Remainder.into(), 2, integer, 0.0),
        ];
        let (op, arity, dtype, bad) = self.rng.choice(plants).unwrap();
        let TensorType { dtype: value_dtype, shape } = builder.ty(value).clone();
        let count: usize = shape.iter().product();
        let kept = self.rng.usize(..count.max(1));
        let is_discarded: Vec<bool> = (0..count).map(|at| at != kept && self.rng.u8(..4) == 0).collect();
        let operand = |at| Scalar::from_f64(dtype, if at == kept || is_discarded[at] { bad } else { 1.0 });
        let operand = Literal::from_scalars(TensorType::new(dtype, &shape), operand);
        let mask = Literal::from_fn(TensorType::new(DType::Bool, &shape), |at| is_discarded[at].into());
        let [operand, mask] = [operand, mask].map(|literal| match is_outermost && self.rng.bool() {
            true => builder.parameter(literal.ty().clone()).inspect(|_| self.arguments.push(literal)),
            false => builder.add(Op::Constant(literal), &[]),
        });
        let (operand, mask) = (operand?, mask?);
        builder.set_mode(self.trapping(true));
        let faulty = builder.add(op, &vec![operand; arity])?;
        builder.set_mode(self.trapping(false));
        // Ops that share a frame are one call of a library's function, which is judged by its result.
        builder.set_location(self.location());
        let [one, never] = [1.0, NEVER].map(|x| builder.splat(Scalar::from_f64(op.result_dtype(dtype), x), &shape));
        let survivors = builder.add(Elementwise::Select, &[mask, one?, faulty])?;
        let always = builder.add(Direction::Ne, &[survivors, never?])?;
        let other = builder.splat(Scalar::from_f64(value_dtype, NEVER), &shape)?;
        builder.add(Elementwise::Select, &[always, value, other])
    }
}

/// Whether the reference knows the node's faults.
fn is_covered(graph: &Graph, node: &Node) -> bool {
    let format = || graph.ty(node.result(0)).dtype.float_format();
    matches!(node.op, Op::Elementwise(_)) && format().is_none_or(|format| format.specials == Specials::Ieee)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Faultless,
    Discarded,
    Reported,
    ReportedInLoop,
    /// No result depends on the fault, so the compiler was free not to compute it.
    Needless,
}

fn says(report: &str, fault: &Fault) -> bool {
    let kind = match fault.trap {
        Traps::INVALID => "invalid value",
        Traps::DIVIDE => "divide by zero",
        _ => "overflow",
    };
    let numbers_after = |label: &str| -> Vec<usize> {
        let rests = report.lines().filter_map(|line| line.trim_start().strip_prefix(label));
        rests.map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect()
    };
    report.starts_with(&format!("{kind} in {} of ", fault.op))
        && report.contains(&format!("for index {:?} of ", &fault.index[..]))
        && numbers_after("in iteration ").iter().rev().eq(&fault.trips)
        && numbers_after("at graph:")[0] == fault.location.frames().next().unwrap().line as usize
}

fn judge(case: &Case, edit: Edit) -> std::result::Result<Verdict, String> {
    let (graph, Editor { arguments, .. }) = Editor::apply(case, edit);
    let expected = inquire(&graph, &arguments, None).unwrap();
    let is_needless = |fault: &Fault| {
        [0.0, 1.0, -3.0, NEVER, f64::NAN].into_iter().all(|value| {
            let substitute = (fault.number, Scalar::from_f64(fault.dtype, value));
            inquire(&graph, &arguments, Some(substitute)).unwrap().results == expected.results
        })
    };
    let mut verdict = Verdict::Faultless;
    for options in each_options(case.seed) {
        verdict = match (run(&graph, &arguments, &options), &expected.first_fault) {
            (Ok(_), None) if expected.faulty_elements == 0 => Verdict::Faultless,
            (Ok(_), None) => Verdict::Discarded,
            (Ok(_), Some(fault)) if is_needless(fault) => Verdict::Needless,
            (Err(error), Some(fault)) if error.kind() == ErrorKind::Trap && says(&error.to_string(), fault) => {
                if fault.trips.is_empty() { Verdict::Reported } else { Verdict::ReportedInLoop }
            }
            (actual, fault) => {
                let actual = actual.map_or_else(|error| error.to_string(), |_| "no trap".into());
                return Err(format!("seed {}, {options:?}\nexpected {fault:?}\ngot {actual}\n{graph}", case.seed));
            }
        };
    }
    Ok(verdict)
}

/// Each verdict must come up, and a fault may only now and then be excused.
fn assert_agreement(seeds: impl Iterator<Item = u64>, choose: impl Fn(&Case, &Editor, &mut Rng) -> Edit) {
    let (mut counts, mut failures) = (BTreeMap::<Verdict, usize>::new(), BTreeMap::new());
    for seed in seeds {
        let case = draw(seed);
        match judge(&case, choose(&case, &Editor::apply(&case, Edit::TrapAll).1, &mut Rng::with_seed(!seed))) {
            Ok(verdict) => *counts.entry(verdict).or_default() += 1,
            Err(report) => drop(failures.insert(seed, report)),
        }
    }
    if let Some(shortest) = failures.values().min_by_key(|report| report.len()) {
        panic!("{} seeds fail: {:?}\n{shortest}", failures.len(), failures.keys());
    }
    println!("{counts:?}");
    let count = |verdict| counts.get(&verdict).copied().unwrap_or(0);
    assert!(count(Verdict::Discarded) > 0 && count(Verdict::ReportedInLoop) > 0, "{counts:?}");
    assert!(count(Verdict::Reported) > 5 * count(Verdict::Needless), "{counts:?}");
}

#[test]
fn a_planted_fault_is_named() {
    assert_agreement(seeds(0..500), |_, whole, rng| Edit::PlantAfter(rng.u32(1..=whole.line)));
}

/// The drawn arguments have infinities, zeros and huge numbers, so many graphs have faults of their own.
#[test]
fn the_first_of_a_graphs_own_faults_is_named() {
    // In the last two graphs, a loop captures a fault and never reads it.
    assert_agreement(seeds(0..1000).chain([1643, 2936]), |case, whole, rng| {
        if !whole.has_control {
            return Edit::TrapAll;
        }
        // A select after a loop can change the order of two ops' faults, so here just one op has traps.
        let (graph, editor) = Editor::apply(case, Edit::TrapAll);
        let fault = inquire(&graph, &editor.arguments, None).unwrap().first_fault;
        Edit::Trap(fault.map_or(rng.u32(1..=whole.line), |fault| fault.location.frames().next().unwrap().line))
    });
}

fn warnings(graph: &Graph, arguments: &[Literal], options: Options) -> (Vec<Vec<u8>>, Vec<String>) {
    let (sender, receiver) = mpsc::channel();
    let options = options.with_warning_handler(move |warning| sender.send(warning.to_string()).unwrap());
    (run(graph, arguments, &options).unwrap(), receiver.try_iter().collect())
}

#[test]
fn a_planted_fault_warns_once_as_it_would_raise() {
    let mut warned = 0;
    for case in seeds(500..700).map(draw) {
        let edit = Edit::PlantAfter(Rng::with_seed(!case.seed).u32(1..=Editor::apply(&case, Edit::TrapAll).1.line));
        let [(raising, editor), (warning, _)] =
            [Action::Raise, Action::Warn].map(|to| Editor::apply_with(&case, edit, to));
        for options in each_options(case.seed) {
            let raised = run(&raising, &editor.arguments, &options).err().map(|error| error.to_string());
            assert_eq!(warnings(&warning, &editor.arguments, options).1, raised.as_slice(), "{case}");
            warned += raised.iter().count();
        }
    }
    assert!(warned > 50);
}

/// The search for a fault that raises also finds one that no result depends on, which the run need not compute or note.
#[test]
fn warnings_change_no_bit_and_include_what_would_raise() {
    let (mut agreed, mut missed) = (0, Vec::new());
    for case in seeds(400..550).map(draw) {
        let (graph, Editor { arguments, .. }) = Editor::apply(&case, Edit::Trap(0));
        for options in each_options(case.seed) {
            let (results, reports) = warnings(&graph, &arguments, options.clone().with_warnings(Traps::ALL));
            assert_same_bits(&results, &run(&graph, &arguments, &options).unwrap(), &case);
            match run(&graph, &arguments, &options.with_traps(Traps::ALL)) {
                Ok(_) => assert!(reports.is_empty(), "{reports:?}\n{case}"),
                Err(error) if reports.contains(&error.to_string()) => agreed += 1,
                Err(error) => missed.push(format!("seed {}: {error}", case.seed)),
            }
        }
    }
    println!("{agreed} agree, and these do not: {missed:#?}");
    assert!(agreed > 50 && agreed > 20 * missed.len());
}

#[test]
fn a_complex_number_can_overflow_a_float_that_has_no_infinity() {
    let (mut builder, ty) = (Builder::new(), TensorType::scalar(DType::C64));
    let complex = builder.parameter(ty.clone()).unwrap();
    let narrow = builder.add(Elementwise::Convert(DType::F4E2M1FN), &[complex]).unwrap();
    let argument = Literal::from_scalars(ty, |_| Scalar::from_f64(DType::C64, 8.0));
    let error = run(&builder.finish(&[narrow]), &[argument], &Options::default().with_traps(Traps::OVER)).unwrap_err();
    assert!(error.message().starts_with("overflow in convert of complex64"), "{error}");
}

#[test]
fn traps_change_no_bit() {
    let mut compared = 0;
    for seed in seeds(0..400) {
        let (case, traps) = (draw(seed), [Traps::ALL, Traps::DIVIDE, Traps::OVER, Traps::INVALID][seed as usize % 4]);
        for options in each_options(seed) {
            let expected = run(&case.graph, &case.arguments, &options).unwrap();
            match run(&case.graph, &case.arguments, &options.with_traps(traps)) {
                Ok(actual) => {
                    assert_same_bits(&actual, &expected, &case);
                    compared += 1;
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::Trap, "{error}\n{case}"),
            }
        }
    }
    assert!(compared > 100);
}
