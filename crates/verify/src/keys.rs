//! The issuer's public keys: where they come from, and when they are loaded again.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use aws_lc_rs::signature::ParsedPublicKey;
use futures_util::lock::Mutex;

use crate::jwks::{self, KeySet};
use crate::refusal::quoted;
use crate::{BoxError, BoxFuture, Reason, Refusal, SetupError};

/// Supplies a JWKS document, for instance through the application's own HTTP client.
pub trait KeySource: Send + Sync + 'static {
    /// Returns the document's bytes. Pushes wait for this, so it needs a timeout of its own.
    fn load(&self) -> BoxFuture<'_, Result<Vec<u8>, BoxError>>;
}

/// The keys that may sign a JWT. They come from here alone, never from the token.
///
/// A source is loaded again when its keys are five minutes old, so that a withdrawn key stops
/// working, and when a token names an unknown key, but then at most every five seconds. While
/// loading fails, the last keys stay in use. Clones share one cache.
#[derive(Clone)]
pub struct Keys {
    cache: Arc<Cache>,
    max_age: Duration,
    min_gap: Duration,
}

struct Cache {
    source: Option<Box<dyn KeySource>>,
    held: RwLock<Held>,
    /// When the rate limit last began. Locked throughout a load, so that there is one at a time.
    limited_since: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Held {
    set: KeySet,
    loaded_at: Option<Instant>,
    failure: Option<String>,
}

impl Keys {
    /// A fixed JWKS document.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, SetupError> {
        let held = Held::at_start(json.as_ref()).map_err(SetupError::InvalidKeys)?;
        Ok(Self::new(None, held))
    }

    /// A JWKS file. It is read now, so that a mistake shows at once, and again as keys change.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self, SetupError> {
        let file = KeyFile(path.into());
        let held = (file.read().map_err(|error| error.to_string()))
            .and_then(|json| Held::at_start(&json))
            .map_err(|cause| SetupError::InvalidKeys(format!("{}: {cause}", file.0.display())))?;
        Ok(Self::new(Some(Box::new(file)), held))
    }

    /// A JWKS address, first fetched when a push needs it. It is dialled directly and may be
    /// private. Redirects are not followed, and https trusts the system's roots.
    #[cfg(feature = "net")]
    pub fn from_url(url: &str) -> Result<Self, SetupError> {
        Ok(Self::from_source(crate::net::KeyUrl::parse(url)?))
    }

    /// A source of your own, first loaded when a push needs it.
    pub fn from_source(source: impl KeySource) -> Self {
        Self::new(Some(Box::new(source)), Held::default())
    }

    /// Sets how old keys may get, and the least time between loads that an unknown key id or a
    /// failure causes. Anyone can send an unknown id, so `min_gap` is what protects the source.
    #[must_use]
    pub fn refresh(self, max_age: Duration, min_gap: Duration) -> Self {
        Self {
            max_age,
            min_gap,
            ..self
        }
    }

    fn new(source: Option<Box<dyn KeySource>>, held: Held) -> Self {
        let cache = Cache {
            source,
            held: RwLock::new(held),
            limited_since: Mutex::new(None),
        };
        Self {
            cache: Arc::new(cache),
            max_age: Duration::from_secs(300),
            min_gap: Duration::from_secs(5),
        }
    }

    /// Loads the keys if finding `id` calls for that, and the rate limit allows it.
    pub(crate) async fn prepare(&self, id: &str) -> Result<(), Refusal> {
        let Some(source) = &self.cache.source else {
            return Ok(());
        };
        let mut limited_since = match self.standing(id) {
            Standing::Fresh => return Ok(()),
            // An old key serves while another push waits for the source.
            Standing::Old => match self.cache.limited_since.try_lock() {
                Some(guard) => guard,
                None => return Ok(()),
            },
            Standing::Unknown => self.cache.limited_since.lock().await,
        };
        if self.standing(id) == Standing::Fresh {
            return Ok(());
        }

        let mut just_loaded = false;
        if limited_since.is_none_or(|since| since.elapsed() >= self.min_gap) {
            // Set first as well, or a sender that hangs up during the load would evade the limit.
            *limited_since = Some(Instant::now());
            just_loaded = self.load(source.as_ref()).await;
            let found = self.standing(id) == Standing::Fresh;
            *limited_since = (!found).then(Instant::now);
        }
        if just_loaded || self.standing(id) != Standing::Unknown {
            return Ok(());
        }
        // The key may be new and genuine, so this must not be a final refusal.
        let cause = match &self.held().failure {
            Some(failure) => format!("the key set could not be loaded: {failure}"),
            None => "the key set was loaded too recently to ask again".to_owned(),
        };
        let message = format!("Key {} is not known, and {cause}.", quoted(id));
        Err(Reason::KeysUnavailable.because(message))
    }

    /// The key `id`, among those held now.
    pub(crate) fn get(&self, id: &str) -> Result<ParsedPublicKey, Refusal> {
        let held = self.held();
        held.set
            .get(id)
            .cloned()
            .ok_or_else(|| match held.loaded_at {
                Some(_) => Reason::UnknownKey.because(format!(
                    "The key set has no ES256 key with the id {}.",
                    quoted(id)
                )),
                None => Reason::KeysUnavailable.because("The key set has not been loaded yet."),
            })
    }

    /// Returns whether the keys were replaced.
    async fn load(&self, source: &dyn KeySource) -> bool {
        let json = source.load().await.map_err(|error| error.to_string());
        let loaded = json.and_then(|json| KeySet::parse(&json));
        let mut held = self
            .cache
            .held
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        match loaded {
            Ok(set) => *held = Held::loaded(set),
            Err(failure) => {
                tracing::warn!(
                    cause = failure,
                    "cannot load the key set; keeping the last keys"
                );
                held.failure = Some(failure);
            }
        }
        held.failure.is_none()
    }

    fn standing(&self, id: &str) -> Standing {
        let held = self.held();
        match (held.set.get(id), held.loaded_at) {
            (Some(_), Some(at)) if at.elapsed() < self.max_age => Standing::Fresh,
            (Some(_), _) => Standing::Old,
            (None, _) => Standing::Unknown,
        }
    }

    fn held(&self) -> RwLockReadGuard<'_, Held> {
        self.cache
            .held
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

#[derive(PartialEq)]
enum Standing {
    Fresh,
    Old,
    Unknown,
}

impl Held {
    /// A set without keys is a mistake at the start. Later it means that all were withdrawn.
    fn at_start(json: &[u8]) -> Result<Self, String> {
        let set = KeySet::parse(json)?;
        if set.is_empty() {
            return Err("it holds no P-256 signing key with a \"kid\"".to_owned());
        }
        Ok(Self::loaded(set))
    }

    fn loaded(set: KeySet) -> Self {
        Self {
            set,
            loaded_at: Some(Instant::now()),
            failure: None,
        }
    }
}

struct KeyFile(PathBuf);

impl KeyFile {
    fn read(&self) -> io::Result<Vec<u8>> {
        let mut json = Vec::new();
        File::open(&self.0)?
            .take(jwks::MAX_BYTES as u64 + 1)
            .read_to_end(&mut json)?;
        Ok(json)
    }
}

impl KeySource for KeyFile {
    fn load(&self) -> BoxFuture<'_, Result<Vec<u8>, BoxError>> {
        Box::pin(async { Ok(self.read()?) })
    }
}
