use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::error::{Quote, SettingsError};

/// A settings file that is well-formed TOML and has only known sections.
pub struct SettingsFile {
    path: Option<PathBuf>,
    document: Document,
}

/// One step from the top of the file towards a value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    /// A section, or a key in a table.
    Key(&'a str),
    /// An entry of a list, counted from zero.
    Index(usize),
}

impl SettingsFile {
    /// The largest file that is read.
    pub const MAX_BYTES: u64 = 32 << 20;

    /// Reads the file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, SettingsError> {
        let path = path.as_ref();
        let unreadable = |problem: String| SettingsError::in_file(Some(path), problem);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(Self::MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                unreadable(format!(
                    "cannot be read: {error}. Correct the path, or name no file to use the defaults"
                ))
            })?;
        if bytes.len() as u64 > Self::MAX_BYTES {
            return Err(unreadable(
                "is larger than 32 MiB. Merge rules that differ in one field".into(),
            ));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| unreadable("is not UTF-8 text. Save it as UTF-8".into()))?;
        Self::new(Some(path), text)
    }

    /// Reads settings from text. Paths in it are relative to the working folder.
    pub fn parse(text: &str) -> Result<Self, SettingsError> {
        Self::new(None, text.to_owned())
    }

    /// The section `name`, or its default if the file has none.
    pub fn section<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, SettingsError> {
        let Some(value) = self.document.borrow_dependent().get(name) else {
            return Ok(T::default());
        };
        T::deserialize(ValueDeserializer::from(value.clone())).map_err(|error| {
            // A key we do not know may be a misplaced secret.
            let quote = match error.message().starts_with("unknown field") {
                true => Quote::KeyOnly,
                false => quote_for(name),
            };
            self.error(error.span(), quote, error.message())
        })
    }

    /// An error about the value at `steps`, or about the nearest enclosing value the file has.
    pub fn error_at(&self, steps: &[Step<'_>], problem: impl fmt::Display) -> SettingsError {
        let Some((Step::Key(section), steps)) = steps.split_first() else {
            return SettingsError::in_file(self.path(), problem.to_string());
        };
        let nearest = self.document.borrow_dependent().get(*section).map(|top| {
            steps.iter().fold(top, |value, step| {
                let inner = match *step {
                    Step::Key(key) => value.get_ref().get(key),
                    Step::Index(index) => value.get_ref().get(index),
                };
                inner.unwrap_or(value)
            })
        });
        let span = nearest.map(|value| value.span());
        self.error(span, quote_for(section), &problem.to_string())
    }

    /// Where a path written in the file points: relative ones start at the file's own folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let folder = self.path().and_then(Path::parent);
        folder.unwrap_or(Path::new("")).join(path)
    }

    /// Where the file was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn new(path: Option<&Path>, text: String) -> Result<Self, SettingsError> {
        let document = Document::try_new(text, |text| match DeTable::parse(text) {
            Ok(table) => Ok(table.into_inner()),
            Err(error) => {
                let problem = format!("this is not valid TOML: {}", error.message());
                let at = error.span();
                Err(SettingsError::new(path, text, at, Quote::KeyOnly, &problem))
            }
        })?;
        let file = Self {
            path: path.map(Path::to_owned),
            document,
        };
        for (key, value) in file.document.borrow_dependent() {
            if let Some(problem) = misplaced(key.get_ref(), value.get_ref()) {
                return Err(file.error(Some(key.span()), Quote::KeyOnly, &problem));
            }
        }
        Ok(file)
    }

    fn error(&self, span: Option<Range<usize>>, quote: Quote, problem: &str) -> SettingsError {
        let text = self.document.borrow_owner();
        SettingsError::new(self.path(), text, span, quote, problem)
    }
}

/// No file: every default holds.
impl Default for SettingsFile {
    fn default() -> Self {
        Self {
            path: None,
            document: Document::new(String::new(), |_| DeTable::new()),
        }
    }
}

impl fmt::Debug for SettingsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SettingsFile")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

/// What is wrong with an entry at the top of the file.
fn misplaced(name: &str, value: &DeValue<'_>) -> Option<String> {
    match name {
        "grant" | "deny" => (!value.is_array())
            .then(|| format!("start each rule with [[{name}]], in double brackets")),
        "proxy" if value.is_str() => Some("the proxy to send through goes under [upstream]".into()),
        _ if SECTIONS.contains(&name) => {
            (!value.is_table()).then(|| format!("write this section as [{name}]"))
        }
        _ => Some(format!(
            "`{name}` is not a section. Every setting goes under one of: {}",
            SECTIONS.join(", ")
        )),
    }
}

fn quote_for(section: &str) -> Quote {
    match SECTIONS_WITHOUT_SECRETS.contains(&section) {
        true => Quote::WholeLine,
        false => Quote::KeyOnly,
    }
}

self_cell::self_cell! {
    struct Document {
        owner: String,
        #[covariant]
        dependent: DeTable,
    }
}

const SECTIONS: [&str; 8] = [
    "policy", "grant", "deny", "send", "upstream", "signing", "proxy", "service",
];
const SECTIONS_WITHOUT_SECRETS: [&str; 4] = ["policy", "grant", "deny", "send"];
