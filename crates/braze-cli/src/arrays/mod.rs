//! Reads a program's arguments from files, and writes its results to one.

mod arguments;
mod convert;
mod files;
mod inputs;
mod literal;
mod npy;
mod outputs;
mod safetensors;

pub use arguments::{list, path, position_in};
pub use inputs::Inputs;
pub use outputs::{check_format, save};

use crate::path_argument;
use clap::Arg;

pub const HELP: &str = "\
Inputs:
  An array in an .npz or a .safetensors file is the argument that its key stands for: a name, such as x,
  params['w'], params.w or just w, or a position from 0, such as arr_2, arg2 or 2. Then .npy files are the remaining
  arguments, in order. The arrays give symbolic shapes their extents. Floats are widened, f64 is rounded to f32, and
  integers change width if they fit. NumPy saves bfloat16 and the other types of ml_dtypes as void: such arrays are
  taken to have the argument's dtype, and results are saved in the same way.";

pub fn argument() -> Arg {
    path_argument("INPUT").num_args(0..).help("The arguments, in .npy, .npz or .safetensors files")
}
