//! Whether a process is silent because it is done, or because it has had no turn on a CPU.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Whether a thread in one of these process groups is running, or waiting for a CPU or a disk.
pub(super) fn is_busy(groups: &[u32]) -> bool {
    let processes = entries(Path::new("/proc"));
    processes
        .filter(|process| stat(process).is_some_and(|(_, group)| groups.contains(&group)))
        .flat_map(|process| entries(&process.join("task")))
        .any(|thread| matches!(stat(&thread), Some(('R' | 'D', _))))
}

/// A process that ends meanwhile has no entries.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The state and the process group, as proc_pid_stat(5) gives them.
fn stat(folder: &Path) -> Option<(char, u32)> {
    let line = fs::read_to_string(folder.join("stat")).ok()?;
    // They follow the program's name, which may hold anything.
    let mut fields = line.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.parse().ok()?, fields.nth(1)?.parse().ok()?))
}
