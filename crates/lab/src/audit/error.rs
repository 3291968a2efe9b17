//! Why an audit could not be made.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::seal::ADVICE;

/// Why an audit could not be made. What a sender does wrong is a finding, never an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option names something that does not exist.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read or written, or holds the wrong thing.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, and how to mend it.
        problem: String,
    },
    /// A target's set-up failed.
    #[error("target {target}: {problem}")]
    Setup {
        /// The target's name.
        target: String,
        /// What failed, with the end of its output.
        problem: String,
    },
    /// The host does not let this user make namespaces.
    #[error("cannot seal the lab: {0}\n{ADVICE}")]
    NoNamespaces(String),
    /// The lab itself failed.
    #[error("the lab failed: {0}")]
    Lab(io::Error),
}

impl Error {
    pub(super) fn file<E: ToString>(path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::File {
            path: path.to_owned(),
            problem: problem.to_string(),
        }
    }
}
