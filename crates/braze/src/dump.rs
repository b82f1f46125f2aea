//! Writes the output and the time of each phase of one compilation to a folder.

use crate::{Error, Result};
use braze_loops::ir::Function;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// File systems limit the length of a name.
const MAX_NAME_CHARACTERS: usize = 80;

pub(crate) struct Dump {
    folder: PathBuf,
    phases: Vec<(&'static str, Duration)>,
    phase_start: Instant,
    /// An observer cannot fail, so the first error waits here for [`Dump::finish`].
    outcome: io::Result<()>,
}

impl Dump {
    pub(crate) fn create(directory: &Path, program: &str) -> Result<Dump> {
        let folder = create_fresh_folder(directory, program).map_err(|error| cannot_write(directory, &error))?;
        Ok(Dump { folder, phases: Vec::new(), phase_start: Instant::now(), outcome: Ok(()) })
    }

    /// Records a phase that has been running since the last one was recorded.
    pub(crate) fn end_phase(&mut self, name: &'static str, output: &dyn Display) {
        self.record(name, output, self.phase_start.elapsed());
    }

    pub(crate) fn record(&mut self, name: &'static str, output: &dyn Display, time: Duration) {
        if self.outcome.is_ok() {
            let path = self.folder.join(format!("{:02}-{}.txt", self.phases.len(), safe_name(name)));
            self.outcome = File::create(path).map(BufWriter::new).and_then(|mut file| {
                write!(file, "{output}")?;
                file.flush()
            });
        }
        self.phases.push((name, time));
        self.phase_start = Instant::now();
    }

    pub(crate) fn finish(self) -> Result<()> {
        let total = ("total", self.phases.iter().map(|(_, time)| time).sum());
        let line = |(name, time): &(&str, Duration)| format!("{name:<24}{:>12.3} ms\n", time.as_secs_f64() * 1e3);
        let timing: String = self.phases.iter().chain([&total]).map(line).collect();
        let outcome = self.outcome.and_then(|()| fs::write(self.folder.join("timing.txt"), timing));
        outcome.map_err(|error| cannot_write(&self.folder, &error))
    }
}

/// The loop IR of each kernel, as text.
pub(crate) fn listing(kernels: &[Function]) -> impl Display {
    fmt::from_fn(|f| kernels.iter().enumerate().try_for_each(|(at, kernel)| writeln!(f, "kernel {at}:\n{kernel}")))
}

/// Folders list by process and then in order of compilation.
fn create_fresh_folder(directory: &Path, program: &str) -> io::Result<PathBuf> {
    static COMPILATIONS: AtomicU64 = AtomicU64::new(0);
    fs::create_dir_all(directory)?;
    loop {
        let number = COMPILATIONS.fetch_add(1, Ordering::Relaxed);
        let folder = directory.join(format!("{}-{number:04}-{}", std::process::id(), safe_name(program)));
        match fs::create_dir(&folder) {
            // An earlier process had the same id.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| folder),
        }
    }
}

fn safe_name(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("cannot write to the dump directory (BRAZE_DUMP) {}", path.display()), error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_in(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[test]
    fn each_dump_gets_its_own_folder_inside_the_directory() {
        let directory = std::env::temp_dir().join(format!("braze-dump-test-{}", std::process::id()));
        for _ in 0..2 {
            let mut dump = Dump::create(&directory, &"../jit(f)/é".repeat(100)).unwrap();
            dump.record("imported", &"graph", Duration::from_millis(2));
            dump.record("loop nests", &"loops", Duration::from_micros(500));
            dump.finish().unwrap();
        }
        let folders = names_in(&directory);
        assert_eq!(folders.len(), 2);
        let folder = directory.join(&folders[1]);
        assert_eq!(names_in(&folder), ["00-imported.txt", "01-loop_nests.txt", "timing.txt"]);
        assert_eq!(fs::read_to_string(folder.join("01-loop_nests.txt")).unwrap(), "loops");
        let timing = fs::read_to_string(folder.join("timing.txt")).unwrap();
        assert!(timing.ends_with(" 2.500 ms\n"), "{timing}");

        let error = Dump::create(&folder.join("timing.txt"), "main").err().unwrap();
        assert!(error.kind() == crate::ErrorKind::Io && error.to_string().contains("BRAZE_DUMP"), "{error}");
        fs::remove_dir_all(directory).unwrap();
    }
}
