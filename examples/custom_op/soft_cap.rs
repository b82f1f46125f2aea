//! The op of `soft_cap.cc` and its gradient, in safe Rust and without Python.
//!
//!     cargo run --release --example custom_op

use braze::{CustomCall, Options, Program};

type Failure = Box<dyn std::error::Error + Send + Sync>;

fn settings(call: &CustomCall) -> Result<(f32, f32), Failure> {
    let (gain, limit) = (call.attributes().scalar("gain")?, call.attributes().scalar("limit")?);
    if limit > 0.0 { Ok((gain, limit)) } else { Err("the limit must be positive".into()) }
}

fn forward(mut call: CustomCall) -> Result<(), Failure> {
    let (gain, limit) = settings(&call)?;
    let (x, y) = (call.input::<f32>(0)?, call.output::<f32>(0)?);
    if y.len() != x.len() {
        return Err("the shapes differ".into());
    }
    for (y, x) in y.iter_mut().zip(x) {
        *y = limit * (gain * x / limit).tanh();
    }
    Ok(())
}

/// From the gradient with respect to y, gives that with respect to x.
fn backward(mut call: CustomCall) -> Result<(), Failure> {
    let (gain, limit) = settings(&call)?;
    let (y, dy, dx) = (call.input::<f32>(0)?, call.input::<f32>(1)?, call.output::<f32>(0)?);
    if dy.len() != y.len() || dx.len() != y.len() {
        return Err("the shapes differ".into());
    }
    for ((dx, dy), y) in dx.iter_mut().zip(dy).zip(y) {
        *dx = dy * gain * (1.0 - (y / limit).powi(2));
    }
    Ok(())
}

pub fn values_and_gradient(x: [f32; 5]) -> braze::Result<([f32; 5], [f32; 5])> {
    let options = Options::default().with_custom_op("SoftCap", forward).with_custom_op("SoftCapGradient", backward);
    let executable = Program::parse(include_bytes!("soft_cap.mlir"), "soft_cap.mlir", None)?.compile(&options)?;
    let (mut values, mut gradient) = ([0.0; 5], [0.0; 5]);
    executable.run_into(&[&x], &mut [&mut values, &mut gradient])?;
    Ok((values, gradient))
}

pub fn main() -> braze::Result<()> {
    let (values, gradient) = values_and_gradient([-2.0, -1.0, 0.0, 1.0, 2.0])?;
    println!("values   {values:?}\ngradient {gradient:?}");
    Ok(())
}
