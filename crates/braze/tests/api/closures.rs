//! Regions, and what they capture.

use crate::support::{check, compile, evaluate_unprinted, executable};
use braze::DType::{Bool, I32};
use braze::builder::{Builder, CustomOp, Indexing, Value, Window};
use braze::{Options, Program};

/// A number that is no constant to the builder, and so must be passed to a region that uses it.
fn computed(b: &Builder, number: i32) -> Value<'_> {
    b.constant([number]).sum(&[0])
}

#[test]
fn nested_loops_and_branches_capture_from_any_depth() {
    let compiled = executable(|b| {
        let (limit, table) = (b.parameter(I32, &[]), b.parameter(I32, &[4]));
        let [_, total] = b.while_loop(
            [b.constant(0), b.constant(0)],
            |[i, _]| i.lt(limit),
            |[i, total]| {
                let late = b.parameter(I32, &[]);
                let term = b.case(i, 3, |number| match number {
                    0 => late,
                    1 => b.while_loop(i + 1, |power| power.lt(late), |power| power * limit),
                    _ => b.if_else((i % 2).eq(0), || table.take(i, 0), || -i),
                });
                [i + 1, total * 100 + term]
            },
        );
        vec![total]
    });
    let mut total = 0;
    compiled.run_into(&[&4, &[50, 60, 70, 80], &9], &mut [&mut total]).unwrap();
    assert_eq!(total, ((9 * 100 + 32) * 100 + 70) * 100 - 3);
}

#[test]
fn a_state_may_be_a_vec_and_a_closure_may_give_what_it_captures() {
    let b = Builder::new("vec");
    let (outer, state) = (computed(&b, 7), (0..3).map(|number| b.constant(number)).collect::<Vec<_>>());
    let state = b.while_loop(state, |state| state[0].ne(outer), |state| vec![state[1], outer, state[0] + state[2]]);
    check(b.stack(&state, 0), &[3], &[7, 7, 3]);
    check(b.case(b.constant(-1), 3, |number| outer * number), &[], &[14]);
}

#[test]
fn element_closures_capture_scalars_and_constants() {
    let b = Builder::new("elements");
    let (x, base, bias) = (b.constant([3, 0, 2, 1]), computed(&b, 10), computed(&b, 1));
    let step = |so_far, next| base * so_far + bias + next;
    check(x.reduce(0, &[0], step), &[], &[4132]);
    check(x.reduce_window(0, &Window::new(&[2]).with_padding(&[(1, 0)]), step), &[4], &[4, 41, 13, 32]);
    assert_eq!(evaluate_unprinted(x.cumulative(0, 0, step)).as_slice::<i32>().unwrap(), [4, 41, 413, 4132]);
    let elements = Indexing::new(&[0], 1).with_collapsed_axes(&[0]);
    check(x.scatter(b.constant([2, 9, 2]), b.constant([4, 5, 6]), &elements, step), &[4], &[3, 0, 257, 1]);

    let ranks = b.constant([5, 9, 1, 7]);
    check(x.sort_by(0, |p, q| ranks.take(p, 0).lt(ranks.take(q, 0))), &[4], &[2, 0, 3, 1]);
    let distance = |value| (bias - value).abs() * base;
    let [_, sorted] = b.sort_by([x, ranks], 0, |[p, _], [q, _]| distance(p).lt(distance(q)));
    check(sorted, &[4], &[7, 9, 1, 5]);
    let initial = [b.constant(0), b.constant(true)];
    let [_, all] = b.reduce([ranks, b.full(Bool, &[4], true)], initial, &[0], |[sum, all], [next, flag]| {
        [sum + next, all & flag & next.lt(base)]
    });
    check(all, &[], &[true]);
}

#[test]
fn pooling_and_its_gradient() {
    let b = Builder::new("pooling");
    let (x, window) = (b.constant([1, 5, 2, 4, 3]), Window::new(&[3]).with_strides(&[2]).with_padding(&[(0, 2)]));
    check(x.reduce_window(i32::MIN, &window, Value::maximum), &[3], &[5, 4, 3]);
    let spread = x.select_and_scatter(b.constant([10, 20, 30]), 0, &window, Value::ge, |old, new| old + new);
    check(spread, &[5], &[0, 10, 0, 20, 30]);
}

#[test]
fn a_program_calls_one_that_was_read() {
    let text = "func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
        %y = stablehlo.multiply %x, %x : tensor<2xi32>
        return %y : tensor<2xi32>
    }";
    let (square, b) = (Program::parse(text.as_bytes(), "square.mlir", None).unwrap(), Builder::new("caller"));
    check(b.call(&square, &[b.call(&square, &[b.constant([2, 3])])[0] + 1])[0], &[2], &[25, 100]);
}

#[test]
fn only_what_is_needed_is_kept_and_a_long_chain_needs_no_stack() {
    let b = Builder::new("chain");
    let (x, _unused) = (b.parameter(I32, &[]), b.parameter(Bool, &[2]));
    let long = (0..50_000).fold(x, |sum, _| sum + x);
    assert_eq!(b.finish(&[long]).unwrap().to_stablehlo().unwrap().matches("stablehlo.add").count(), 50_000);
    let short = b.finish(&[-x]).unwrap();
    assert!(!short.to_stablehlo().unwrap().contains("add"));
    assert_eq!((short.name(), compile(&short).parameters().len()), ("chain", 2));
}

#[test]
fn a_custom_op_gets_its_settings_and_keeps_its_effects() {
    let b = Builder::new("custom");
    let affine = CustomOp::new("affine").with_scalar("factor", 3).with_array("terms", &[10, 20]).with_alias(0, 0);
    let log = CustomOp::new("log").with_string("label", "x").with_side_effects();
    let body = |x| {
        b.custom_call(&log, &[x], &[]);
        b.custom_call(&affine, &[x], &[x.ty().unwrap()])[0]
    };
    let built = b.finish(&[b.while_loop(b.constant([1, 2]), |x| x.lt(20).all(&[0]), |x| body(x) / 2)]).unwrap();
    let printed = Program::parse(built.to_stablehlo().unwrap().as_bytes(), "printed", None).unwrap();

    let (sender, lines) = std::sync::mpsc::channel();
    let options = Options::default()
        .with_custom_op("affine", |mut call| {
            let (factor, terms) =
                (call.attributes().scalar::<i32>("factor")?, call.attributes().array::<i32>("terms")?);
            call.output::<i32>(0)?.iter_mut().zip(terms).for_each(|(x, term)| *x = *x * factor + term);
            Ok(())
        })
        .with_custom_op("log", move |call| {
            Ok(sender.send(format!("{} = {:?}", call.attributes().string("label")?, call.input::<i32>(0)?))?)
        });
    for program in [built, printed] {
        let mut x = [0; 2];
        program.compile(&options).unwrap().run_into(&[], &mut [&mut x]).unwrap();
        assert_eq!(x, [14, 29]);
        assert_eq!(lines.try_iter().collect::<Vec<_>>(), ["x = [1, 2]", "x = [6, 13]"]);
    }
}
