//! Managing API keys and signing keys. This works beside a running service.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use lasthop_settings::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::db::Database;
use crate::ids::{BadName, Name, hash, hex, random};
use crate::storage::Storage;
use crate::store::{api_keys, encryption};
use crate::{Error, Settings, signer};

/// What a key may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Register callbacks and send events, for the tasks of the agent that the key names.
    Agent,
    /// Read and replay everything.
    Admin,
}

/// An API key, without its secret.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ApiKey {
    /// What configs record as `registered_by`, and what is revoked.
    pub id: String,
    /// The agent, or a label for an admin. Several keys may share it.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// `None` for a key that is declared in the settings.
    pub created_at: Option<Timestamp>,
    /// When it stopped working.
    pub revoked_at: Option<Timestamp>,
}

/// A new signing key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rotation {
    /// Its `kid`.
    pub id: String,
    /// When it starts to sign. It is published from now.
    pub active_from: Timestamp,
}

/// The keys of one store.
pub struct Keys {
    database: Database,
    storage: Storage,
    declared: Vec<DeclaredKey>,
}

impl Keys {
    /// How long a node trusts a key before it asks the store again.
    pub(crate) const TRUST: Duration = Duration::from_secs(1);

    /// Opens the store, and creates it if it is new.
    pub async fn open(settings: &Settings) -> Result<Self, Error> {
        if let Some(folder) = settings.storage.folder().filter(|folder| !folder.exists()) {
            tracing::warn!(
                "making a new store in {}; if the service has one already, name it with --data",
                folder.display()
            );
        }
        Ok(Self {
            database: settings.storage.open().await?,
            storage: settings.storage.clone(),
            declared: settings.keys.clone(),
        })
    }

    /// Opens a store that must be there already.
    pub async fn open_existing(settings: &Settings) -> Result<Self, Error> {
        match settings.storage.folder() {
            Some(folder) if !folder.exists() => Err(Error::Usage(format!(
                "{} does not exist. Name the service's store with --data or --database",
                folder.display()
            ))),
            _ => Self::open(settings).await,
        }
    }

    /// Makes a key that works at once. Its secret cannot be shown again.
    pub async fn create(&self, role: Role, name: &str) -> Result<(ApiKey, Secret), Error> {
        let secret = Secret::new(format!("lh_{}", URL_SAFE_NO_PAD.encode(random::<32>())));
        let new = DeclaredKey::new(name, role, &secret);
        let DeclaredKey { hash, key } = new.map_err(|error| Error::Usage(error.to_string()))?;
        let created = self.database.write(move |tx| {
            api_keys::add(tx, &key.id, &hash, &key.name, role)?;
            let created_at = Some(tx.now().timestamp());
            Ok(ApiKey {
                created_at,
                ..key.clone()
            })
        });
        Ok((created.await?, secret))
    }

    /// The declared keys, then the stored ones, oldest first.
    pub async fn list(&self) -> Result<Vec<ApiKey>, Error> {
        let declared = self.declared.iter().map(|it| it.key.clone());
        Ok(declared
            .chain(self.database.read(api_keys::list).await?)
            .collect())
    }

    /// Revokes the key that has this id, this secret, or, alone among those in use, this name.
    /// When this returns, no node accepts it.
    pub async fn revoke(&self, which: &str) -> Result<ApiKey, Error> {
        let which = which.trim();
        let ids = [which.to_owned(), id_of(&hash_of(which))];
        let mut found = self.list().await?;
        found
            .retain(|key| ids.contains(&key.id) || (key.name == which && key.revoked_at.is_none()));
        let refuse = |problem: &str| Err(Error::Usage(problem.to_owned()));
        let id = match &found[..] {
            [] => return refuse("there is no such key. `lasthop keys list` shows their ids"),
            [key] => key.id.clone(),
            _ => return refuse("several keys have this name. Give an id from `lasthop keys list`"),
        };
        let revoked = self.database.write(move |tx| api_keys::revoke(tx, &id));
        let Some(revoked) = revoked.await? else {
            return refuse("this key is declared in the settings. Remove it there, and reload");
        };
        tokio::time::sleep(Self::TRUST).await;
        Ok(revoked)
    }

    /// Publishes a new JWT signing key, which takes over after `notice`.
    pub async fn rotate_signing_key(&self, notice: Duration) -> Result<Rotation, Error> {
        if notice < signer::SHORTEST_NOTICE {
            let problem = "every node must publish a key before it is used. Give 2s or more";
            return Err(Error::Usage(problem.into()));
        }
        if !self.database.read(encryption::has_begun).await? {
            let problem = "there is no signing key to replace. `lasthop serve` makes the first";
            return Err(Error::Usage(problem.into()));
        }
        let vault = self.storage.vault()?;
        let rotated = self.database.write(move |tx| {
            encryption::verify(tx, &vault)?;
            signer::add_key(tx, &vault, notice)
        });
        Ok(rotated.await?)
    }
}

/// A key that is known without the store.
#[derive(Clone)]
pub(crate) struct DeclaredKey {
    pub(crate) hash: [u8; 32],
    pub(crate) key: ApiKey,
}

impl DeclaredKey {
    pub(crate) fn new(name: &str, role: Role, secret: &Secret) -> Result<Self, BadName> {
        let hash = hash_of(secret.expose());
        let key = ApiKey {
            id: id_of(&hash),
            name: Name::parse("the key's name", name.trim())?.as_str().into(),
            role,
            created_at: None,
            revoked_at: None,
        };
        Ok(Self { hash, key })
    }
}

/// Keys are long and random, so a plain hash is as good as a slow one.
pub(crate) fn hash_of(secret: &str) -> [u8; 32] {
    hash(&[b"lasthop API key", secret.as_bytes()])
}

fn id_of(key_hash: &[u8; 32]) -> String {
    format!("key_{}", hex(&hash(&[key_hash])[..8]))
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Admin => "admin",
        }
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut roles = [Self::Agent, Self::Admin].into_iter();
        let role = roles.find(|role| role.name().eq_ignore_ascii_case(text.trim()));
        role.ok_or_else(|| Error::Usage("a role is `agent` or `admin`".into()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
