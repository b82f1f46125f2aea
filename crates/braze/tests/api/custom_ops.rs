//! Custom ops in Rust.

#[path = "../../../../examples/custom_op/soft_cap.rs"]
mod example;

use braze::{CustomCall, Error, ErrorKind, Executable, Options, Program, Result};
use half::f16;
use num_complex::Complex;
use std::sync::{Arc, Mutex};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

fn compile(source: &str, op: impl Fn(CustomCall) -> Outcome + Send + Sync + 'static) -> Result<Executable> {
    let options = Options::from_env()?.with_verification(true).with_custom_op("op", op);
    Program::parse(source.as_bytes(), "test.mlir", None)?.compile(&options)
}

/// A call from two f32s to two f32s, on the second line.
fn simple_call(attributes: &str) -> String {
    format!(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
           %y = stablehlo.custom_call @op(%x) {{{attributes}}} : (tensor<2xf32>) -> tensor<2xf32>
           return %y : tensor<2xf32>
         }}"
    )
}

const ALIAS: &str = "output_operand_aliases = [
    #stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>]";

#[test]
fn the_example_gives_values_and_gradients() {
    example::main().unwrap();
    let x = [-3.0, -0.5, 0.0, 0.25, 7.0];
    let (values, gradient) = example::values_and_gradient(x).unwrap();
    let function = |x: f64| 3.0 * (2.0 * x / 3.0).tanh();
    for (position, x) in x.into_iter().map(f64::from).enumerate() {
        let slope = (function(x + 1e-6).powi(2) - function(x - 1e-6).powi(2)) / 2e-6;
        assert!((f64::from(values[position]) - function(x)).abs() < 1e-5);
        assert!((f64::from(gradient[position]) - slope).abs() < 1e-5);
    }
}

#[test]
fn views_have_their_dtypes_and_layouts_even_when_empty() {
    let source = "
        func.func @main(%a: tensor<2x3xi32>, %b: tensor<complex<f64>>, %c: tensor<0xf64>)
            -> (tensor<2xi1>, tensor<0xf16>, tensor<2x3xi32>, tensor<i32>) {
          %r:4 = stablehlo.custom_call @op(%c, %a, %b) {
            operand_layouts = [dense<0> : tensor<1xindex>, dense<[0, 1]> : tensor<2xindex>, dense<> : tensor<0xindex>]
          } : (tensor<0xf64>, tensor<2x3xi32>, tensor<complex<f64>>)
            -> (tensor<2xi1>, tensor<0xf16>, tensor<2x3xi32>, tensor<ui4>)
          %wide = stablehlo.convert %r#3 : (tensor<ui4>) -> tensor<i32>
          return %r#0, %r#1, %r#2, %wide : tensor<2xi1>, tensor<0xf16>, tensor<2x3xi32>, tensor<i32>
        }";
    let op = |mut call: CustomCall| {
        assert_eq!((call.input_count(), call.output_count()), (3, 4));
        assert_eq!((&call.input_type(1)?.shape[..], &call.output_type(0)?.shape[..]), (&[2, 3][..], &[2][..]));
        assert!(call.input::<f64>(0)?.is_empty() && call.output::<f16>(1)?.is_empty());
        let (flags, copy) = (call.output::<bool>(0)?, call.output::<i32>(2)?);
        flags.copy_from_slice(&[call.input::<Complex<f64>>(2)? == [Complex::new(1.0, 2.0)], false]);
        copy.copy_from_slice(call.input(1)?);
        call.output_bytes(3)?.fill(0xf5);
        Ok(())
    };
    let (mut flags, mut nothing, mut copy, mut wide) = ([false; 2], [f16::ZERO; 0], [0; 6], 0);
    let executable = compile(source, op).unwrap();
    let outputs: &mut [&mut dyn braze::Output] = &mut [&mut flags, &mut nothing, &mut copy, &mut wide];
    executable.run_into(&[&[1, 2, 3, 4, 5, 6], &Complex::new(1f64, 2.0), &[0f64; 0]], outputs).unwrap();
    assert_eq!((flags, copy, wide), ([true, false], [1, 4, 2, 5, 3, 6], 5));
}

#[test]
fn attributes_have_their_types() {
    let source = simple_call(
        r#"backend_config = {whole = -3, real = 0.5, half = 1.5 : f16, flag = true, large = 18446744073709551615 : ui64,
            list = array<i16: 1, 2>, equal = dense<7> : tensor<3xi32>, text = "é", data = "\FF", inner = {a = 1 : i8}}"#,
    );
    let op = |call: CustomCall| {
        let all = call.attributes();
        assert!(all.names().is_sorted() && all.names().count() == 10);
        assert_eq!((all.scalar("whole")?, all.scalar("real")?, all.scalar("flag")?), (-3i64, 0.5f64, true));
        assert_eq!((all.scalar("half")?, all.scalar("large")?), (f16::from_f32(1.5), u64::MAX));
        assert_eq!((all.array("list")?, all.array("equal")?), (&[1i16, 2][..], &[7; 3][..]));
        assert_eq!((all.string("text")?, all.bytes("data")?), ("é", &[0xff][..]));
        assert_eq!(all.dictionary("inner")?.scalar::<i8>("a")?, 1);
        Err("reached the end".into())
    };
    let error = compile(&source, op).unwrap().run_into(&[&[0f32; 2]], &mut [&mut [0f32; 2]]).unwrap_err();
    assert!(error.to_string().contains("reached the end"), "{error}");
}

#[test]
fn every_mistake_and_a_panic_is_an_error_at_the_call() {
    type Op = fn(CustomCall) -> Outcome;
    fn unit<T>(result: Result<T>) -> Outcome {
        Ok(result.map(drop)?)
    }
    let cases: [(Op, &str); 13] = [
        (|call| unit(call.input::<i32>(0)), "input 0 is a tensor<2xf32>, not a tensor of i32"),
        (|mut call| unit(call.output::<f64>(0)), "output 0 is a tensor<2xf32>, not a tensor of f64"),
        (|call| unit(call.input::<f32>(1)), "there is no input 1: the call has 1"),
        (|mut call| unit(call.output_bytes(1)), "there is no output 1: the call has 1"),
        (|mut call| unit(call.output::<f32>(0).and(call.output_bytes(0))), "output 0 has been taken already"),
        (|call| unit(call.input::<f32>(0)), "input 0 is an alias of output 0, so read it there"),
        (|call| unit(call.attributes().scalar::<f32>("b")), "there is no attribute `b`"),
        (|call| unit(call.attributes().scalar::<i32>("n")), "attribute `n` is a scalar of i64, not a scalar of i32"),
        (|call| unit(call.attributes().array::<u8>("s")), "attribute `s` is a string, not an array of ui8"),
        (|call| unit(call.attributes().string("s")), "attribute `s` is not UTF-8"),
        (|call| unit(call.attributes().dictionary("n")), "attribute `n` is a scalar of i64, not a dictionary"),
        (|_| Err("x".parse::<u8>().unwrap_err().into()), "invalid digit found in string"),
        (|_| panic!("at {}", 3), "it panicked: at 3"),
    ];
    let source = simple_call(&format!(r#"backend_config = {{n = 1, s = "\FF"}}, {ALIAS}"#));
    let run = |executable: &Executable| executable.run_into(&[&[0f32; 2]], &mut [&mut [0f32; 2]]).unwrap_err();
    for (op, cause) in cases {
        let executable = compile(&source, op).unwrap();
        for error in [run(&executable), run(&executable)] {
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.to_string().starts_with(&format!("custom call `op`: {cause}\n  at test.mlir:2")), "{error}");
        }
    }
    let executable = compile(&source, |_| Err(Error::unsupported("not yet").into())).unwrap();
    assert_eq!(run(&executable).kind(), ErrorKind::Unsupported);
}

#[test]
fn ops_belong_to_their_options_and_an_unknown_one_stops_the_compiler() {
    let source = simple_call("");
    let program = Program::parse(source.as_bytes(), "test.mlir", None).unwrap();
    let filling = |value: f32| {
        move |mut call: CustomCall| {
            call.output(0)?.fill(value);
            Ok(())
        }
    };
    let first = Options::default().with_custom_op("op", filling(1.0));
    let second = first.clone().with_custom_op("op", filling(2.0));
    for (options, expected) in [(first, 1.0), (second, 2.0)] {
        let mut y = [0f32; 2];
        program.compile(&options).unwrap().run_into(&[&[0f32; 2]], &mut [&mut y]).unwrap();
        assert_eq!(y, [expected; 2]);
    }
    let error = program.compile(&Options::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(["`op`", "with_custom_op", "test.mlir:2"].iter().all(|part| error.to_string().contains(part)), "{error}");
}

#[test]
fn a_loop_updates_its_carry_in_place_and_keeps_its_effects_in_order() {
    let source = format!(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
           %zero = stablehlo.constant dense<0> : tensor<i32>
           %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<2xf32>
           cond {{
             %three = stablehlo.constant dense<3> : tensor<i32>
             %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
             stablehlo.return %more : tensor<i1>
           }} do {{
             stablehlo.custom_call @op() {{has_side_effect = true}} : () -> ()
             %z = stablehlo.custom_call @op(%y) {{has_side_effect = true, {ALIAS}}} : (tensor<2xf32>) -> tensor<2xf32>
             %one = stablehlo.constant dense<1> : tensor<i32>
             %next = stablehlo.add %i, %one : tensor<i32>
             stablehlo.return %next, %z : tensor<i32>, tensor<2xf32>
           }}
           return %r#1 : tensor<2xf32>
         }}"
    );
    let log = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&log);
    let op = move |mut call: CustomCall| {
        let carry = call.output::<f32>(0).ok().map(|carry| {
            carry.iter_mut().for_each(|element| *element *= 2.0);
            carry.as_ptr().addr()
        });
        shared.lock().unwrap().push((std::thread::current().id(), carry));
        Ok(())
    };
    let (x, mut y) = ([1f32, 3.0], [0f32; 2]);
    compile(&source, op).unwrap().run_into(&[&x], &mut [&mut y]).unwrap();
    assert_eq!(y, [8.0, 24.0]);
    let (caller, log) = (std::thread::current().id(), log.lock().unwrap());
    assert_eq!(*log, [(caller, None), (caller, Some(log[1].1.unwrap()))].repeat(3));
}

#[test]
fn an_op_keeps_its_name_where_braze_would_take_it_over() {
    // The first is read as a function of Braze's, and the second cannot be.
    for name in ["cpu_lgamma_ffi", "Qr"] {
        let source = simple_call("").replace("@op", &format!("@{name}"));
        let program = Program::parse(source.as_bytes(), "test.mlir", None).unwrap();
        let run = |options| {
            let mut y = [9f32; 2];
            program.compile(&options)?.run_into(&[&[1f32, 2.0]], &mut [&mut y]).map(|()| y)
        };
        let options = Options::default().with_custom_op(name, |mut call| {
            call.output::<f32>(0)?.fill(7.0);
            Ok(())
        });
        assert_eq!(run(options).unwrap(), [7.0; 2]);
        let own = run(Options::default()).map_err(|error| error.kind());
        assert_eq!(own, if name == "Qr" { Err(ErrorKind::Invalid) } else { Ok([0.0; 2]) });
    }
}

/// A handler of XLA's FFI that writes to its first result where that and its first operand lie, modulo 64.
///
/// # Safety
/// The frame is as `XLA_FFI_CallFrame`, which this takes as words.
unsafe extern "C" fn misalignments(frame: *const *const *mut usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        if let extension = *frame.add(1)
            && !extension.is_null()
        {
            // It is asked for its version, which is 0.1.
            (*extension.add(3)).add(3).write(1 << 32);
        } else {
            let [operand, result] = [9, 14].map(|list| (**frame.add(list)).add(3).cast::<*mut [f32; 2]>().read());
            result.write([operand, result].map(|address| (address.addr() % 64) as f32));
        }
    }
    0
}

#[test]
fn a_handler_gets_aligned_copies_of_the_callers_memory() {
    let address = std::ptr::NonNull::new(misalignments as *mut std::ffi::c_void);
    // SAFETY: the handler stays within the two floats of its result.
    let handlers = unsafe { braze_runtime::ffi::Handlers::new([None, None, None, address]) }.unwrap();
    let options = Options::default().with_handler_finder(Arc::new(move |_| Ok(handlers)));
    let executable = Program::parse(simple_call("").as_bytes(), "test.mlir", None).unwrap().compile(&options).unwrap();
    for start in 0..16 {
        let (x, mut y) = ([1f32; 18], [1f32; 18]);
        executable.run_into(&[&&x[start..start + 2]], &mut [&mut &mut y[start..start + 2]]).unwrap();
        assert_eq!(y[start..start + 2], [0.0; 2]);
    }
}
