//! Ops that the user writes in Rust.

use crate::{Element, Error, Options, Result, TensorType};
use braze_ir::Attribute;
use braze_runtime::{HandlerFinder, Invocation};
use std::fmt;
use std::sync::Arc;

impl Options {
    /// Makes `op` what runs for each `stablehlo.custom_call` whose target is `name`, in place of any earlier op of
    /// that name. Compiling fails if a program calls a name that has no op.
    ///
    /// The op runs on the thread that runs the program. An error that it returns ends the run, and so does a panic.
    /// Unless a call has `has_side_effect = true`, it may be merged with an equal one, or dropped if nothing reads its
    /// results.
    ///
    /// ```
    /// use braze::{Options, Program};
    ///
    /// # fn main() -> braze::Result<()> {
    /// let options = Options::default().with_custom_op("scale", |mut call| {
    ///     let factor: f32 = call.attributes().scalar("factor")?;
    ///     let (x, y) = (call.input::<f32>(0)?, call.output::<f32>(0)?);
    ///     y.iter_mut().zip(x).for_each(|(y, x)| *y = factor * x);
    ///     Ok(())
    /// });
    /// let source = r#"
    ///     func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    ///       %y = stablehlo.custom_call @scale(%x) {api_version = 4 : i32, backend_config = {factor = 3.0 : f32}}
    ///           : (tensor<2xf32>) -> tensor<2xf32>
    ///       return %y : tensor<2xf32>
    ///     }"#;
    /// let executable = Program::parse(source.as_bytes(), "scale.mlir", None)?.compile(&options)?;
    /// let mut y = [0f32; 2];
    /// executable.run_into(&[&[1f32, 2.0]], &mut [&mut y])?;
    /// assert_eq!(y, [3.0, 6.0]);
    /// # Ok(())
    /// # }
    /// ```
    #[must_use]
    pub fn with_custom_op(
        mut self,
        name: impl Into<String>,
        op: impl Fn(CustomCall<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        let function = move |invocation: Invocation<'_>| {
            op(CustomCall(invocation)).map_err(|error| match error.downcast::<Error>() {
                Ok(own) => *own,
                Err(other) => Error::invalid(other.to_string()),
            })
        };
        self.custom_ops.functions.insert(name.into(), Arc::new(function));
        self
    }

    /// Sets where handlers of XLA's FFI are looked for. Making one is `unsafe`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_handler_finder(mut self, finder: Arc<HandlerFinder>) -> Self {
        self.custom_ops.finder = Some(finder);
        self
    }
}

/// One call of a [custom op](Options::with_custom_op): its inputs, its outputs and its attributes.
///
/// Elements are dense. They are in row-major order, unless the program's call asks for another layout. The program
/// chooses every type, so an op must check the shapes that it relies on.
pub struct CustomCall<'a>(Invocation<'a>);

impl<'a> CustomCall<'a> {
    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.0.call().operands.len()
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.0.call().results.len()
    }

    /// The dtype and the shape of an input. A token is a `tensor<0xi1>`.
    pub fn input_type(&self, position: usize) -> Result<&'a TensorType> {
        self.0.input_type(position)
    }

    /// The dtype and the shape of an output.
    pub fn output_type(&self, position: usize) -> Result<&'a TensorType> {
        self.0.output_type(position)
    }

    /// The elements of an input. It fails for another dtype, and for an input that an output aliases, whose elements
    /// are to be read in that output.
    pub fn input<T: Element>(&self, position: usize) -> Result<&'a [T]> {
        check_dtype::<T>("input", position, self.input_type(position)?)?;
        self.input_bytes(position).map(T::slice_from_bytes)
    }

    /// The elements of an output, which the op is to set. They start as those of the input that it aliases, and
    /// otherwise as anything. Each output can be taken once, and held while the others are.
    pub fn output<T: Element>(&mut self, position: usize) -> Result<&'a mut [T]> {
        check_dtype::<T>("output", position, self.output_type(position)?)?;
        self.output_bytes(position).map(T::slice_from_bytes_mut)
    }

    /// As [`CustomCall::input`], for any dtype.
    pub fn input_bytes(&self, position: usize) -> Result<&'a [u8]> {
        self.0.input(position)
    }

    /// As [`CustomCall::output`], for any dtype.
    pub fn output_bytes(&mut self, position: usize) -> Result<&'a mut [u8]> {
        self.0.take_output(position)
    }

    /// The call's `backend_config`. JAX puts the keyword arguments of an `ffi_call` there.
    pub fn attributes(&self) -> Attributes<'a> {
        Attributes(&self.0.call().attributes)
    }
}

impl fmt::Debug for CustomCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomCall").field("target", &self.0.call().target).finish_non_exhaustive()
    }
}

fn check_dtype<T: Element>(role: &str, position: usize, ty: &TensorType) -> Result<()> {
    if ty.dtype == T::DTYPE {
        return Ok(());
    }
    Err(Error::invalid(format!("{role} {position} is a {ty}, not a tensor of {}", T::DTYPE)))
}

/// The named constants of a [`CustomCall`]. Asking for one fails if it is missing or of another kind or dtype.
#[derive(Clone, Copy, Debug)]
pub struct Attributes<'a>(&'a braze_ir::Attributes);

impl<'a> Attributes<'a> {
    /// In ascending order.
    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(String::as_str)
    }

    /// Such as `3 : i32` or `true`. A number whose type is not stated, as Python's are not, is an `i64` or an `f64`.
    pub fn scalar<T: Element>(self, name: &str) -> Result<T> {
        match self.get(name)? {
            Attribute::Scalar(scalar) if scalar.dtype() == T::DTYPE => {
                let words = scalar.parts().map(|part| part.bits().to_le());
                Ok(T::slice_from_bytes(&bytemuck::cast_slice(&words)[..size_of::<T>()])[0])
            }
            other => Err(mismatch(name, other, format_args!("a scalar of {}", T::DTYPE))),
        }
    }

    /// Such as `array<i32: 1, 2>`, or the elements of a `dense` tensor in row-major order.
    pub fn array<T: Element>(self, name: &str) -> Result<&'a [T]> {
        match self.get(name)? {
            Attribute::Array(literal) if literal.ty().dtype == T::DTYPE => Ok(T::slice_from_bytes(literal.bytes())),
            other => Err(mismatch(name, other, format_args!("an array of {}", T::DTYPE))),
        }
    }

    /// A string that is UTF-8.
    pub fn string(self, name: &str) -> Result<&'a str> {
        str::from_utf8(self.bytes(name)?).map_err(|_| Error::invalid(format!("attribute `{name}` is not UTF-8")))
    }

    /// Any string.
    pub fn bytes(self, name: &str) -> Result<&'a [u8]> {
        match self.get(name)? {
            Attribute::String(bytes) => Ok(bytes),
            other => Err(mismatch(name, other, "a string")),
        }
    }

    /// A dictionary within this one.
    pub fn dictionary(self, name: &str) -> Result<Attributes<'a>> {
        match self.get(name)? {
            Attribute::Dictionary(entries) => Ok(Attributes(entries)),
            other => Err(mismatch(name, other, "a dictionary")),
        }
    }

    fn get(self, name: &str) -> Result<&'a Attribute> {
        self.0.get(name).ok_or_else(|| Error::invalid(format!("there is no attribute `{name}`")))
    }
}

fn mismatch(name: &str, actual: &Attribute, expected: impl fmt::Display) -> Error {
    let actual = match actual {
        Attribute::Scalar(scalar) => format!("a scalar of {}", scalar.dtype()),
        Attribute::Array(literal) => format!("an array of {}", literal.ty().dtype),
        Attribute::String(_) => "a string".to_owned(),
        Attribute::Dictionary(_) => "a dictionary".to_owned(),
    };
    Error::invalid(format!("attribute `{name}` is {actual}, not {expected}"))
}
