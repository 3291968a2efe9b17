//! Builds a verifier, and refuses to build one that checks less than it seems to.

use crate::jwt::JwtCheck;
use crate::shared_secret::SharedSecret;
use crate::verifier::Credentials;
use crate::webhook::{MIN_SECRET_BYTES, SECRET_PREFIX, SigningSecret};
use crate::{Expected, Jwt, Verifier};

/// Collects the credentials of a [`Verifier`].
///
/// Every kind that is given must pass. Several values of one kind are alternatives: they are one
/// sender's old and new secret during a change.
#[must_use]
pub struct Builder {
    tasks: Expected,
    tokens: Vec<String>,
    authorizations: Vec<String>,
    jwt: Option<Jwt>,
}

impl Builder {
    pub(crate) fn new(tasks: Expected) -> Self {
        Self {
            tasks,
            tokens: Vec::new(),
            authorizations: Vec::new(),
            jwt: None,
        }
    }

    /// Requires the `token` of your push config. One that starts with `whsec_` is a Standard
    /// Webhooks secret: the push must be signed with it, and presenting it is not enough.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.tokens.push(token.into());
        self
    }

    /// Requires this `Authorization` value, such as `Bearer s3cret`.
    pub fn authorization(mut self, value: impl Into<String>) -> Self {
        self.authorizations.push(value.into());
        self
    }

    /// Requires a JWT in `Authorization`.
    pub fn jwt(self, jwt: Jwt) -> Self {
        Self {
            jwt: Some(jwt),
            ..self
        }
    }

    /// Fails if there are no credentials, or some that no push could meet.
    pub fn build(self) -> Result<Verifier, SetupError> {
        if self.jwt.is_some() && !self.authorizations.is_empty() {
            return Err(SetupError::TwoAuthorizations);
        }
        let mut credentials = Credentials::default();
        for token in self.tokens.iter().map(|token| token.trim()) {
            match token.split_once(SECRET_PREFIX) {
                Some(("", secret)) => credentials.secrets.push(SigningSecret::decode(secret)?),
                Some(("v1,", _)) => return Err(SetupError::InvalidSigningSecret),
                _ => credentials.tokens.push(SharedSecret::token(token)?),
            }
        }
        for value in &self.authorizations {
            credentials
                .authorizations
                .push(SharedSecret::authorization(value)?);
        }
        credentials.jwt = self.jwt.map(JwtCheck::new).transpose()?;
        if credentials.checks().is_empty() {
            return Err(SetupError::NoAuthentication);
        }
        Ok(Verifier::new(credentials, self.tasks))
    }
}

/// A mistake in a receiver's configuration. It never shows a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// No credentials were given.
    #[error("give a token, an authorization or a JWT, or ask for Verifier::unauthenticated")]
    NoAuthentication,
    /// The token could not travel in a header.
    #[error("the token is empty, or holds a line break or another control character")]
    InvalidToken,
    /// The token is meant as a Standard Webhooks secret, but is not one.
    #[error(
        "a signing secret is {SECRET_PREFIX} and at least {MIN_SECRET_BYTES} bytes in base64, \
         with no \"v1,\" before it; make one with: echo {SECRET_PREFIX}$(openssl rand -base64 32)"
    )]
    InvalidSigningSecret,
    /// The authorization is not a scheme and credentials.
    #[error(
        "an authorization is a scheme and credentials, such as \"Bearer s3cret\"; \
         to verify JWTs, give the issuer's key set instead"
    )]
    InvalidAuthorization,
    /// Both a JWT and fixed credentials were asked for.
    #[error("a JWT and fixed credentials both need the Authorization header; keep one")]
    TwoAuthorizations,
    /// A [`Jwt`] does not say which agents and owners it expects.
    #[error("say which agents and owners a JWT may name: any owner can get one for your URL")]
    NoSender,
    /// The audience is not a URL.
    #[error(
        "the audience is the http or https URL that you registered, in ASCII, \
         such as https://hooks.example.com/a2a"
    )]
    InvalidAudience,
    /// The key set cannot be read, for this cause.
    #[error("cannot use the key set: {0}")]
    InvalidKeys(String),
    /// The address of the keys or of the application cannot be used, for this cause.
    #[error("cannot use the URL: {0}")]
    InvalidUrl(String),
}
