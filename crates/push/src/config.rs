//! Where a push goes, and the credentials that go with it.

use lasthop_policy::{UrlError, WebUrl};
use lasthop_settings::Secret;

use crate::signing::WebhookSecret;

/// An A2A push config that is safe to put on the wire. `Debug` shows no secret.
#[derive(Clone, Debug)]
pub struct PushConfig {
    url: WebUrl,
    id: Option<String>,
    task_id: Option<String>,
    pub(crate) token: Option<Token>,
    authentication: Option<Authentication>,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) text: Secret,
    /// With this, the token signs and is never sent.
    pub(crate) signs: Option<WebhookSecret>,
}

/// A config's `authentication`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Authentication {
    /// The HTTP authentication scheme, as it was written.
    pub scheme: String,
    /// What follows it. `None` asks for a signed `Bearer` token.
    pub credentials: Option<Secret>,
}

impl PushConfig {
    /// The longest token or credentials.
    pub const MAX_SECRET_BYTES: usize = 16 << 10;
    /// The longest config id or task id.
    pub const MAX_ID_BYTES: usize = 1024;

    /// A config with no credentials, but for any that `url` has before an `@`.
    pub fn new(url: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            url: WebUrl::parse(url)?,
            id: None,
            task_id: None,
            token: None,
            authentication: None,
        })
    }

    /// Adds the token. One that starts with `whsec_` is a Standard Webhooks secret.
    pub fn with_token(self, token: &str) -> Result<Self, ConfigError> {
        let text = header_value("token", token)?;
        let signs = WebhookSecret::from_token(text.expose())?;
        Ok(Self {
            token: Some(Token { text, signs }),
            ..self
        })
    }

    /// Adds `Authorization`. `Bearer` with no credentials asks for a signed token on each attempt.
    pub fn with_authentication(
        self,
        scheme: &str,
        credentials: Option<&str>,
    ) -> Result<Self, ConfigError> {
        let scheme = scheme.trim();
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if !(1..=64).contains(&scheme.len()) || !scheme.bytes().all(is_token) {
            return Err(ConfigError::Scheme);
        }
        if self.url.userinfo().is_some() {
            return Err(ConfigError::TwoAuthorizations);
        }
        let credentials = match credentials.map(str::trim).unwrap_or_default() {
            "" if scheme.eq_ignore_ascii_case("bearer") => None,
            credentials => Some(header_value("authentication.credentials", credentials)?),
        };
        let authentication = Some(Authentication {
            scheme: scheme.to_owned(),
            credentials,
        });
        Ok(Self {
            authentication,
            ..self
        })
    }

    /// Names the config, for receipts and signed tokens.
    pub fn with_id(self, id: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            id: Some(identifier("id", id)?),
            ..self
        })
    }

    /// Says which task the config was made for.
    pub fn with_task_id(self, task_id: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            task_id: Some(identifier("taskId", task_id)?),
            ..self
        })
    }

    /// The registered URL.
    pub fn url(&self) -> &WebUrl {
        &self.url
    }

    /// The config's id.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The task it was made for.
    pub fn task_id(&self) -> Option<&str> {
        self.task_id.as_deref()
    }

    /// The token.
    pub fn token(&self) -> Option<&Secret> {
        self.token.as_ref().map(|token| &token.text)
    }

    /// The scheme and credentials.
    pub fn authentication(&self) -> Option<&Authentication> {
        self.authentication.as_ref()
    }

    /// Whether its token is a Standard Webhooks secret.
    pub fn signs_with_token(&self) -> bool {
        self.token
            .as_ref()
            .is_some_and(|token| token.signs.is_some())
    }

    /// Whether it asks for a signed `Bearer` token, which takes an [`Issuer`](crate::Issuer).
    pub fn wants_jwt(&self) -> bool {
        self.authentication()
            .is_some_and(|authentication| authentication.credentials.is_none())
    }
}

fn header_value(field: &'static str, text: &str) -> Result<Secret, ConfigError> {
    match text.trim() {
        "" => Err(ConfigError::Blank(field)),
        text if text.len() > PushConfig::MAX_SECRET_BYTES => {
            Err(ConfigError::TooLong(field, PushConfig::MAX_SECRET_BYTES))
        }
        text if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            Err(ConfigError::NotForHeader(field))
        }
        text => Ok(Secret::new(text)),
    }
}

fn identifier(field: &'static str, text: &str) -> Result<String, ConfigError> {
    match text.len() {
        0 => Err(ConfigError::Blank(field)),
        1..=PushConfig::MAX_ID_BYTES => Ok(text.to_owned()),
        _ => Err(ConfigError::TooLong(field, PushConfig::MAX_ID_BYTES)),
    }
}

/// Why a config cannot be used. It never repeats a value, so it is safe to show to an owner.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A bad URL.
    #[error(transparent)]
    Url(#[from] UrlError),
    /// Not JSON.
    #[error("the push config is not valid JSON: {0}")]
    NotJson(serde_json::Error),
    /// A field is absent, or of another type.
    #[error("the push config's `{0}` must be {1}")]
    Shape(&'static str, &'static str),
    /// A field is there twice, in two spellings.
    #[error("the push config has `{0}` twice. Keep one")]
    Repeated(&'static str),
    /// Only white space.
    #[error("`{0}` is blank. Give it a value, or leave it out")]
    Blank(&'static str),
    /// Past its limit.
    #[error("`{0}` is longer than {1} bytes. Shorten it")]
    TooLong(&'static str, usize),
    /// It would break out of its header, or be read differently by different receivers.
    #[error("`{0}` has a line break, a control character or a non-ASCII one. Use printable ASCII")]
    NotForHeader(&'static str),
    /// A bad scheme.
    #[error("the authentication scheme must be one word, such as Bearer or Basic")]
    Scheme,
    /// Userinfo and `authentication` both want the one header.
    #[error("the URL has a user or password, and `authentication` is set too. Keep one")]
    TwoAuthorizations,
    /// A bad Standard Webhooks secret.
    #[error(
        "a signing secret is `whsec_` and then at least 24 bytes in base64, with no `v1,` before it"
    )]
    WebhookSecret,
}
