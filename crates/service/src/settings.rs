//! The `[service]` section. docs/service-operations.md explains each setting.

use std::fmt::Display;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use lasthop_listener::{ServerTls, TlsSettings};
use lasthop_settings::{
    FileSchema, ListenAddress, Period, Secret, SecretSource, SettingsFile, Step, any_case,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Error;
use crate::db::{Location, Server};
use crate::fairness::Limits;
use crate::keys::{DeclaredKey, Role};
use crate::retry::Schedule;
use crate::storage::Storage;
use crate::store::turn::Rules;
use crate::vault::Vault;

/// What flags and environment variables say. Each beats the settings file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overrides {
    /// The API's address.
    pub listen: Option<SocketAddr>,
    /// The address that serves metrics and health without a key.
    pub operations_listen: Option<SocketAddr>,
    /// The folder of the embedded database.
    pub data: Option<PathBuf>,
    /// A `postgres://` URL.
    pub database: Option<Secret>,
    /// The key that encrypts secrets at rest.
    pub encryption_key: Option<Secret>,
}

/// Everything the service needs to know, checked, with its secrets fetched.
pub struct Settings {
    pub(crate) listen: SocketAddr,
    pub(crate) operations_listen: Option<SocketAddr>,
    pub(crate) tls: Option<ServerTls>,
    pub(crate) storage: Storage,
    pub(crate) keys: Vec<DeclaredKey>,
    pub(crate) rules: Rules,
    pub(crate) limits: Limits,
    pub(crate) intake: Intake,
    pub(crate) ages: Ages,
}

/// What the API accepts.
#[derive(Clone, Copy)]
pub(crate) struct Intake {
    pub(crate) configs_per_task: usize,
    pub(crate) secret_overlap: Duration,
}

/// How long things are kept.
#[derive(Clone, Copy)]
pub(crate) struct Ages {
    pub(crate) retention: Duration,
    pub(crate) give_up_after: Duration,
}

impl Settings {
    /// Checks the section's keys and types, and fetches no secret.
    pub fn check_form(file: &SettingsFile) -> Result<(), lasthop_settings::SettingsError> {
        file.section::<Section>("service").map(drop)
    }

    /// Adds the section to the schema of the settings file.
    pub fn describe_form(schema: &mut FileSchema) {
        schema.section::<Section>("service");
    }

    /// Reads `[service]`.
    pub fn read(file: &SettingsFile, overrides: &Overrides) -> Result<Self, Error> {
        let section: Section = file.section("service")?;
        let reader = Reader { file };
        if section.lease.0 < Duration::from_secs(1) {
            return Err(reader.error(&[Step::Key("lease")], "a lease must last at least 1s"));
        }
        let gaps: Vec<_> = section.retry.iter().map(|gap| gap.0).collect();
        let patience = (2 * gaps.iter().sum::<Duration>()).max(WEEK.0);
        let tls = section.tls.as_ref().map(|tls| tls.load(file, "service"));
        Ok(Self {
            listen: overrides.listen.unwrap_or(section.listen.0),
            operations_listen: overrides
                .operations_listen
                .or(section.operations_listen.map(|address| address.0)),
            tls: tls.transpose()?,
            storage: reader.storage(&section, overrides)?,
            keys: reader.keys(&section.keys)?,
            rules: Rules {
                schedule: Schedule {
                    gaps,
                    max_retry_after: section.max_retry_after.0,
                },
                lease: section.lease.0,
                backlog_per_owner: count(section.backlog_per_owner),
            },
            limits: Limits {
                per_destination: count(section.attempts_per_destination),
                per_owner: count(section.attempts_per_owner),
                per_node: count(section.attempts_per_node),
            },
            intake: Intake {
                configs_per_task: count(section.configs_per_task),
                secret_overlap: section.secret_overlap.0,
            },
            ages: Ages {
                retention: section.retention.0,
                give_up_after: section.give_up_after.map_or(patience, |it| it.0),
            },
        })
    }

    /// Where the data is, in words fit for a log.
    pub fn store(&self) -> String {
        match &self.storage.location {
            Location::Sqlite(folder) => format!("SQLite in {}", folder.display()),
            Location::Postgres(_) => "PostgreSQL".into(),
        }
    }
}

/// The delivery service, `lasthop serve`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Section {
    /// The API's address.
    listen: ListenAddress,
    /// Serve /metrics, /healthz and /readyz here, with no key.
    operations_listen: Option<ListenAddress>,
    /// Serve the API over https.
    tls: Option<TlsSettings>,
    /// The folder of the embedded database.
    data: Option<PathBuf>,
    /// A `postgres://` URL, to use instead of the embedded database.
    database: Option<SecretSource>,
    /// Encrypts secrets at rest: 32 or more random characters.
    encryption_key: Option<SecretSource>,
    /// Keys that are accepted for reading, during a change of key.
    old_encryption_keys: Vec<SecretSource>,
    /// API keys, besides those that `lasthop keys create` makes.
    keys: Vec<KeyEntry>,
    /// The gaps between attempts. An empty list makes one attempt.
    retry: Vec<Period>,
    /// The longest that `Retry-After` holds a destination.
    max_retry_after: Period,
    /// A delivery that has been pending this long ends `dead`.
    give_up_after: Option<Period>,
    /// How long an ended delivery is kept.
    retention: Period,
    /// How long a replaced `whsec_` secret still signs.
    secret_overlap: Period,
    /// How soon other nodes take over a dead node's attempts.
    lease: Period,
    /// The most configs of one owner on one task.
    configs_per_task: NonZeroU32,
    /// The most pending deliveries of one owner.
    backlog_per_owner: NonZeroU32,
    /// The most attempts at once to one destination, on each node.
    attempts_per_destination: NonZeroU32,
    /// The most attempts at once for one owner, on each node.
    attempts_per_owner: NonZeroU32,
    /// The most attempts at once on each node.
    attempts_per_node: NonZeroU32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeyEntry {
    /// For an agent key, the agent.
    name: String,
    /// What the key may do.
    #[serde(deserialize_with = "any_case")]
    role: Role,
    /// The key: 32 or more random characters.
    key: SecretSource,
}

impl Default for Section {
    fn default() -> Self {
        let positive = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        let seconds = [1, 2, 5, 10, 30].into_iter();
        let minutes = [1, 5, 15, 30].map(|minutes| minutes * 60);
        let hours = [1, 2, 4, 8, 12, 20, 24].map(|hours| hours * 3600);
        let retry = seconds.chain(minutes).chain(hours).map(Period::seconds);
        Self {
            listen: ListenAddress(([127, 0, 0, 1], 4700).into()),
            operations_listen: None,
            tls: None,
            data: None,
            database: None,
            encryption_key: None,
            old_encryption_keys: Vec::new(),
            keys: Vec::new(),
            retry: retry.collect(),
            max_retry_after: Period::seconds(600),
            give_up_after: None,
            retention: WEEK,
            secret_overlap: Period::seconds(24 * 3600),
            lease: Period::seconds(30),
            configs_per_task: positive(100),
            backlog_per_owner: positive(2_000_000),
            attempts_per_destination: positive(64),
            attempts_per_owner: positive(256),
            attempts_per_node: positive(4096),
        }
    }
}

struct Reader<'a> {
    file: &'a SettingsFile,
}

impl Reader<'_> {
    fn storage(&self, section: &Section, overrides: &Overrides) -> Result<Storage, Error> {
        let encryption_key = match (&overrides.encryption_key, &section.encryption_key) {
            (Some(key), _) if !is_long_enough(key) => {
                return Err(Error::Usage(format!("the encryption key {TOO_SHORT}")));
            }
            (Some(key), _) => Some(key.clone()),
            (None, Some(source)) => Some(self.key(source, &[Step::Key("encryption_key")])?),
            (None, None) => None,
        };
        let old = section.old_encryption_keys.iter().enumerate();
        let old =
            old.map(|(n, it)| self.key(it, &[Step::Key("old_encryption_keys"), Step::Index(n)]));
        Ok(Storage {
            location: self.location(section, overrides)?,
            encryption_key,
            old_encryption_keys: old.collect::<Result<_, _>>()?,
        })
    }

    /// A flag beats the file, and in either a database beats a folder.
    fn location(&self, section: &Section, overrides: &Overrides) -> Result<Location, Error> {
        let parse = |url: &Secret| {
            let server = Server::parse(url.expose());
            let server = server.map_err(|problem| format!("the database URL is wrong: {problem}"));
            server.map(|server| Location::Postgres(Box::new(server)))
        };
        if let Some(url) = &overrides.database {
            return parse(url).map_err(Error::Usage);
        }
        if let Some(folder) = &overrides.data {
            if section.database.is_some() {
                tracing::warn!(
                    "`database` in the settings is not used: --data or LASTHOP_DATA is set"
                );
            }
            return Ok(Location::Sqlite(folder.clone()));
        }
        if let Some(source) = &section.database {
            let at = [Step::Key("database")];
            return parse(&self.secret(source, &at)?).map_err(|problem| self.error(&at, problem));
        }
        let folder = section.data.as_ref().map(|it| self.file.resolve(it));
        Ok(Location::Sqlite(folder.unwrap_or("lasthop-data".into())))
    }

    fn keys(&self, entries: &[KeyEntry]) -> Result<Vec<DeclaredKey>, Error> {
        let mut keys: Vec<DeclaredKey> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let at = |field| [Step::Key("keys"), Step::Index(index), Step::Key(field)];
            let secret = self.key(&entry.key, &at("key"))?;
            let key = DeclaredKey::new(&entry.name, entry.role, &secret);
            let key = key.map_err(|problem| self.error(&at("name"), problem))?;
            if keys.iter().any(|earlier| earlier.hash == key.hash) {
                return Err(self.error(
                    &at("key"),
                    "an earlier entry has this key. Give each its own",
                ));
            }
            keys.push(key);
        }
        Ok(keys)
    }

    fn key(&self, source: &SecretSource, at: &[Step<'_>]) -> Result<Secret, Error> {
        let key = Some(self.secret(source, at)?).filter(is_long_enough);
        key.ok_or_else(|| self.error(at, format!("this key {TOO_SHORT}")))
    }

    fn secret(&self, source: &SecretSource, at: &[Step<'_>]) -> Result<Secret, Error> {
        source
            .read(self.file)
            .map_err(|cause| self.error(at, cause))
    }

    fn error(&self, at: &[Step<'_>], problem: impl Display) -> Error {
        let steps = [&[Step::Key("service")], at].concat();
        self.file.error_at(&steps, problem).into()
    }
}

fn is_long_enough(key: &Secret) -> bool {
    key.expose().len() >= Vault::MIN_KEY_LENGTH
}

fn count(number: NonZeroU32) -> usize {
    number.get() as usize
}

const WEEK: Period = Period::seconds(7 * 24 * 3600);
const TOO_SHORT: &str = "has fewer than 32 characters. Make one with `openssl rand -base64 32`";

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Settings, Error> {
        Settings::read(&SettingsFile::parse(text).unwrap(), &Overrides::default())
    }

    #[test]
    fn the_default_schedule_starts_within_seconds_and_lasts_three_days() {
        let gaps = read("").unwrap().rules.schedule.gaps;
        assert_eq!(gaps[0], Duration::from_secs(1));
        assert_eq!(gaps.iter().sum::<Duration>().as_secs() / 3600, 71);
    }

    #[test]
    fn a_mistake_names_its_line_and_no_secret() {
        for line in [
            "encryption_key = 'hunter2'",
            "database = 'mysql://u:hunter2@h/d'",
            "keys = [{ name = 'a', role = 'Agent', key = 'hunter2' }]",
            "configs_per_task = 0",
            "retry = ['soon']",
            "lease = '10ms'",
        ] {
            let error = read(&format!("[service]\n{line}"))
                .err()
                .unwrap()
                .to_string();
            assert!(error.starts_with("settings:2:"), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
