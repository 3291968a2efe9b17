//! Opening the store: its folder, its lock and its encryption keys.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lasthop_settings::Secret;

use crate::Error;
use crate::db::{Database, Location, SQLITE_FILE};
use crate::ids::{hex, random};
use crate::store::encryption;
use crate::vault::Vault;

#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) location: Location,
    pub(crate) encryption_key: Option<Secret>,
    pub(crate) old_encryption_keys: Vec<Secret>,
}

impl Storage {
    pub(crate) async fn open(&self) -> Result<Database, Error> {
        if let Some(folder) = self.create_folder()? {
            // SQLite would make it readable by all. If this fails, opening it says why.
            let _ = private_file()
                .create_new(true)
                .open(folder.join(SQLITE_FILE));
        }
        Database::open(&self.location).await
    }

    /// Makes this process the only one to serve from an SQLite folder, until the file is closed.
    pub(crate) fn lock(&self) -> Result<Option<File>, Error> {
        let Some(folder) = self.create_folder()? else {
            return Ok(None);
        };
        let path = folder.join("serve.lock");
        let file = File::create(&path).map_err(|cause| Error::Folder(path.clone(), cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(folder.into())),
            Err(TryLockError::Error(cause)) => Err(Error::Folder(path, cause)),
        }
    }

    /// Gives a new embedded database a key, if none was supplied. Call it with the lock held.
    pub(crate) async fn generate_key_if_new(&self, database: &Database) -> Result<(), Error> {
        if let (Some(path), None) = (self.key_file(), &self.encryption_key)
            && !path.exists()
            && !database.read(encryption::has_begun).await?
        {
            write_key(&path).map_err(|cause| Error::Folder(path, cause))?;
        }
        Ok(())
    }

    /// The supplied key takes over from a generated one, which then counts as old.
    pub(crate) fn vault(&self) -> Result<Vault, Error> {
        let generated = self.key_file().filter(|path| path.exists());
        let generated = generated.map(|path| Secret::from_file(&path)).transpose();
        let generated = generated.map_err(|cause| Error::NoEncryptionKey(cause.to_string()))?;
        let Some(wanted) = self.encryption_key.as_ref().or(generated.as_ref()) else {
            return Err(Error::NoEncryptionKey(match self.key_file() {
                Some(path) => format!(
                    "the encryption key {} is missing. Restore that file, or {SUPPLY}",
                    path.display()
                ),
                None => format!(
                    "PostgreSQL needs an encryption key, the same on every node. Make one with \
                     `openssl rand -base64 32`, and {SUPPLY}"
                ),
            }));
        };
        let others = self.old_encryption_keys.iter().chain(&generated);
        Ok(Vault::new(wanted, &others.cloned().collect::<Vec<_>>()))
    }

    fn key_file(&self) -> Option<PathBuf> {
        self.folder().map(|folder| folder.join("encryption.key"))
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        match &self.location {
            Location::Sqlite(folder) => Some(folder),
            Location::Postgres(_) => None,
        }
    }

    fn create_folder(&self) -> Result<Option<&Path>, Error> {
        let Some(folder) = self.folder() else {
            return Ok(None);
        };
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let created = builder.recursive(true).create(folder);
        created.map_err(|cause| Error::Folder(folder.into(), cause))?;
        Ok(Some(folder))
    }
}

/// The key is whole and on the disk before anything is encrypted with it.
fn write_key(path: &Path) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = private_file().create(true).truncate(true).open(&draft)?;
    writeln!(file, "{}", hex(&random::<32>()))?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    #[cfg(unix)]
    File::open(path.with_file_name("."))?.sync_all()?;
    Ok(())
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

const SUPPLY: &str = "set LASTHOP_ENCRYPTION_KEY, or `encryption_key` under [service]";
