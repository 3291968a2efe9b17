//! Installs the examples' pinned libraries, and makes commands that run with them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process;

use tokio::process::Command;

use crate::harness::{REPOSITORY, isolated};

/// Runs `script`, a path in the repository.
pub(crate) fn python(script: &str) -> Command {
    let folder = prepare("python", "requirements.txt", |folder| {
        run(folder, "python3", &["-m", "venv", "venv"]);
        run(
            folder,
            folder.join("venv/bin/python"),
            &["-m", "pip", "install", "-r", "requirements.txt"],
        );
    });
    let mut command = isolated(folder.join("venv/bin/python"));
    command.arg(Path::new(REPOSITORY).join(script));
    command
}

/// Runs `script`, a path in the repository, from a copy, since Node finds packages beside a file.
pub(crate) fn node(script: &str) -> Command {
    let folder = prepare("js", "package.json", |folder| {
        run(
            folder,
            "npm",
            &["install", "--ignore-scripts", "--no-audit", "--no-fund"],
        );
    });
    let copy = folder.join(Path::new(script).file_name().unwrap());
    fs::copy(Path::new(REPOSITORY).join(script), &copy).unwrap();
    let mut command = isolated("node");
    command.arg(copy);
    command
}

pub(crate) fn go_receiver() -> Command {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("receiving-go");
    run(
        &example("go"),
        "go",
        &[
            "build",
            "-buildvcs=false",
            "-o",
            program.to_str().unwrap(),
            ".",
        ],
    );
    isolated(program)
}

fn example(language: &str) -> PathBuf {
    Path::new(REPOSITORY)
        .join("examples/receivers")
        .join(language)
}

/// Calls `install` in a new folder, unless it has succeeded there with this very `manifest`.
fn prepare(language: &str, manifest: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("receiving-{language}"));
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();

    let wanted = fs::read(example(language).join(manifest)).unwrap();
    let done = folder.join("installed");
    if fs::read(&done).ok().as_ref() != Some(&wanted) {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join(manifest), &wanted).unwrap();
        install(&folder);
        fs::write(done, wanted).unwrap();
    }
    folder
}

fn run(folder: &Path, program: impl AsRef<Path>, args: &[&str]) {
    let program = program.as_ref();
    let output = process::Command::new(program)
        .args(args)
        .current_dir(folder)
        .output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
    assert!(
        output.status.success(),
        "{args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}
