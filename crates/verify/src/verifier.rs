//! The checks, in order: credentials, then the event, then its task.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{Digest, SHA256, digest};
use bytes::Bytes;
use http::HeaderMap;

use crate::duplicates::KeyHasher;
use crate::event::Event;
use crate::headers::{self, WEBHOOK_ID};
use crate::jwt::{Claims, JwtCheck};
use crate::refusal::quoted;
use crate::shared_secret::{self, SharedSecret};
use crate::webhook::{self, SigningSecret};
use crate::{Builder, Check, DuplicateKey, Expected, Push, Reason, Refusal};

/// Decides whether a request is a push that this receiver should act on. Clones are cheap.
#[derive(Clone)]
pub struct Verifier {
    credentials: Arc<Credentials>,
    tasks: Expected,
}

impl Verifier {
    /// Starts a verifier for events about `tasks`.
    pub fn for_tasks(tasks: Expected) -> Builder {
        Builder::new(tasks)
    }

    /// A verifier that lets anyone push. It only reads the event and checks its task.
    pub fn unauthenticated(tasks: Expected) -> Self {
        Self::new(Credentials::default(), tasks)
    }

    pub(crate) fn new(credentials: Credentials, tasks: Expected) -> Self {
        Self {
            credentials: Arc::new(credentials),
            tasks,
        }
    }

    /// The ways in which every push must be authenticated.
    pub fn checks(&self) -> Vec<Check> {
        self.credentials.checks()
    }

    /// Verifies a request's headers and exact body, loading JWT keys first if that is due.
    pub async fn verify(
        &self,
        headers: &HeaderMap,
        body: impl Into<Bytes>,
    ) -> Result<Push, Refusal> {
        if let Some(jwt) = &self.credentials.jwt {
            jwt.prepare_keys(headers).await?;
        }
        self.verify_at(headers, body, SystemTime::now())
    }

    /// Loads JWT keys if that is due, and refuses what the headers alone show to be wrong.
    pub(crate) async fn verify_headers(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        self.credentials.check_shared_secrets(headers)?;
        if let Some(jwt) = &self.credentials.jwt {
            jwt.prepare_keys(headers).await?;
            jwt.check_token(headers, SystemTime::now())?;
        }
        Ok(())
    }

    /// The same checks with no I/O and no clock. A JWT is judged by the keys already held, so use
    /// [`verify`](Self::verify) if they come from a URL or may change.
    pub fn verify_at(
        &self,
        headers: &HeaderMap,
        body: impl Into<Bytes>,
        now: SystemTime,
    ) -> Result<Push, Refusal> {
        let body = body.into();
        let body_digest = digest(&SHA256, &body);
        self.credentials.check_shared_secrets(headers)?;
        if !self.credentials.secrets.is_empty() {
            webhook::check(&self.credentials.secrets, headers, &body, now)?;
        }
        let jwt = self.credentials.jwt.as_ref();
        let claims = jwt
            .map(|jwt| jwt.check(headers, &body_digest, now))
            .transpose()?;

        let event = Event::parse(&body)?;
        self.check_task(event.task_id.as_deref(), claims.as_ref())?;

        let event_id = match &claims {
            Some(claims) => Some(claims.event_id.clone()),
            None => headers::single(headers, WEBHOOK_ID)?.map(str::to_owned),
        };
        let checks = self.checks();
        let duplicate_key = (event_id.as_deref())
            .filter(|_| !checks.is_empty())
            .map(|id| {
                self.credentials
                    .duplicate_key(claims.as_ref(), id, &body_digest)
            });
        Ok(Push {
            body,
            event,
            claims,
            event_id,
            duplicate_key,
            checks,
        })
    }

    fn check_task(&self, task_id: Option<&str>, claims: Option<&Claims>) -> Result<(), Refusal> {
        if let Some(signed) = claims.map(|claims| claims.task_id.as_deref())
            && signed != task_id
        {
            let (signed, sent) = (quoted(signed), quoted(task_id));
            let message = format!("The JWT is for task {signed}, but the event is about {sent}.");
            return Err(Reason::WrongTask.because(message));
        }
        if !self.tasks.accepts(task_id) {
            let task = quoted(task_id);
            let message = format!("The event is about task {task}, which is not expected.");
            return Err(Reason::UnexpectedTask.because(message));
        }
        Ok(())
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("checks", &self.checks())
            .field("tasks", &self.tasks)
            .finish()
    }
}

/// Each kind that is not empty must pass.
#[derive(Default)]
pub(crate) struct Credentials {
    pub(crate) tokens: Vec<SharedSecret>,
    pub(crate) authorizations: Vec<SharedSecret>,
    pub(crate) secrets: Vec<SigningSecret>,
    pub(crate) jwt: Option<JwtCheck>,
}

impl Credentials {
    pub(crate) fn checks(&self) -> Vec<Check> {
        let configured = [
            (!self.tokens.is_empty()).then_some(Check::Token),
            (!self.authorizations.is_empty()).then_some(Check::Authorization),
            (!self.secrets.is_empty()).then_some(Check::Signature),
            self.jwt.is_some().then_some(Check::Jwt),
        ];
        configured.into_iter().flatten().collect()
    }

    fn check_shared_secrets(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        if !self.tokens.is_empty() {
            shared_secret::check_token(&self.tokens, headers)?;
        }
        if !self.authorizations.is_empty() {
            shared_secret::check_authorization(&self.authorizations, headers)?;
        }
        Ok(())
    }

    /// The key covers who sent the push and what it said, so that nobody can use up an id ahead of
    /// its real event. It covers all our secrets rather than the one that matched, or removing one
    /// of two signatures would make a replay look new.
    fn duplicate_key(
        &self,
        claims: Option<&Claims>,
        event_id: &str,
        body: &Digest,
    ) -> DuplicateKey {
        let mut key = KeyHasher::new();
        if let Some((jwt, claims)) = self.jwt.as_ref().zip(claims) {
            key.add(&claims.issuer);
            key.add(jwt.audience());
            for name in [&claims.agent, &claims.owner, &claims.config_id] {
                key.add([u8::from(name.is_some())]);
                key.add(name.as_deref().unwrap_or_default());
            }
        } else {
            for secret in self.tokens.iter().chain(&self.authorizations) {
                key.add(secret.fingerprint());
            }
            for secret in &self.secrets {
                key.add(secret.fingerprint());
            }
        }
        key.add(event_id);
        key.add(body);
        key.finish()
    }
}
