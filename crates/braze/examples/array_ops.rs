//! Builds a program for each of twelve array ops, prints it as StableHLO, and runs it.

use braze::DType::{Bool, F32, I32};
use braze::builder::{Builder, Value};
use braze::{Options, Program, Result, Tensor, TensorType};

fn build(name: &str, results: impl Fn(&Builder) -> Vec<Value<'_>>) -> Result<Program> {
    let builder = Builder::new(name);
    builder.finish(&results(&builder))
}

pub fn programs() -> Result<[Program; 12]> {
    Ok([
        build("concatenate", |b| vec![b.concatenate(&[b.parameter(Bool, &[2, 7]), b.parameter(Bool, &[2, 5])], 1)])?,
        build("broadcast_in_dim", |b| vec![b.parameter(Bool, &[2, 7]).broadcast_in_dim(&[3, 2, 5, 7, 2], &[1, 3])])?,
        build("iota", |b| vec![b.iota(F32, &[10], 0)])?,
        build("pad", |b| vec![b.parameter(I32, &[2, 7]).pad(0, &[(2, 3, 4), (4, 5, 6)])])?,
        build("sum", |b| vec![b.parameter(I32, &[2, 3, 7]).sum(&[0, 2])])?,
        build("reshape", |b| vec![b.parameter(I32, &[2, 3, 7]).reshape(&[42])])?,
        build("reverse", |b| vec![b.parameter(I32, &[2, 7]).reverse(&[0, 1])])?,
        build("select", |b| {
            let [mask, on_true, on_false] = [Bool, I32, I32].map(|dtype| b.parameter(dtype, &[2, 7]));
            vec![mask.select(on_true, on_false)]
        })?,
        build("sort", |b| vec![b.parameter(I32, &[2, 7]).sort(1)])?,
        build("squeeze", |b| vec![b.parameter(I32, &[2, 1, 7]).squeeze(1)])?,
        build("top_k", |b| {
            let (values, indices) = b.parameter(I32, &[2, 7]).top_k(7);
            vec![values, indices]
        })?,
        build("transpose", |b| vec![b.parameter(I32, &[2, 7]).transpose(&[1, 0])])?,
    ])
}

/// Small numbers in no order, which differ from one parameter to the next.
pub fn argument((position, ty): (usize, &TensorType)) -> Result<Tensor> {
    let numbers = (0..ty.elements()).map(|index| ((7 * index + 3 * position) % 11) as i32);
    match ty.dtype {
        Bool => Tensor::from_slice(&ty.shape, &numbers.map(|number| number < 5).collect::<Vec<_>>()),
        _ => Tensor::from_slice(&ty.shape, &numbers.collect::<Vec<_>>()),
    }
}

fn show(role: &str, tensor: &Tensor) -> Result<()> {
    const SHOWN: usize = 14;
    let count = tensor.ty().elements().min(SHOWN);
    let elements = match tensor.dtype() {
        Bool => format!("{:?}", &tensor.as_slice::<bool>()?[..count]),
        F32 => format!("{:?}", &tensor.as_slice::<f32>()?[..count]),
        _ => format!("{:?}", &tensor.as_slice::<i32>()?[..count]),
    };
    let verb = if count < tensor.ty().elements() { "starts" } else { "is" };
    println!("// {role} {} {verb} {elements}", tensor.ty());
    Ok(())
}

fn main() -> Result<()> {
    for program in programs()? {
        print!("{}", program.to_stablehlo()?);
        let executable = program.compile(&Options::from_env()?)?;
        let arguments = executable.parameters().iter().enumerate().map(argument).collect::<Result<Vec<_>>>()?;
        arguments.iter().try_for_each(|tensor| show("argument", tensor))?;
        executable.run(arguments)?.iter().try_for_each(|tensor| show("result", tensor))?;
        println!();
    }
    Ok(())
}
