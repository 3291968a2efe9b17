//! The flags that say what a push must prove.

use std::path::PathBuf;

use anyhow::Context;
use lasthop_settings::Secret;
use lasthop_verify::{Expected, Jwt, Keys, SetupError, Verifier};

#[derive(clap::Args)]
#[command(next_help_heading = "Checks (all that are given must pass)")]
pub(super) struct Expectations {
    /// Require this token, or a Standard Webhooks signature if it starts with whsec_.
    /// Repeat it to accept an old and a new one [env: LASTHOP_TOKEN]
    #[arg(long, allow_hyphen_values = true)]
    token: Vec<String>,

    /// Read a --token from this file
    #[arg(long, value_name = "FILE")]
    token_file: Vec<PathBuf>,

    /// Require this Authorization header, such as 'Bearer X'. Repeat it like --token [env: LASTHOP_AUTH]
    #[arg(long, value_name = "SCHEME CREDENTIALS")]
    auth: Vec<String>,

    /// Read an --auth from this file
    #[arg(long, value_name = "FILE")]
    auth_file: Vec<PathBuf>,

    /// Accept only events about this task. Repeat it for more. Default: any task
    #[arg(long, value_name = "ID")]
    task: Vec<String>,

    /// Require a JWT signed by a key of this set
    #[arg(long, value_name = "URL|FILE", requires_all = ["issuer", "audience", "agent", "owner"])]
    jwks: Option<String>,

    /// The JWT's issuer
    #[arg(long, requires = "jwks")]
    issuer: Option<String>,

    /// The URL that you registered for this receiver, which the JWT must name
    #[arg(long, value_name = "URL", requires = "jwks")]
    audience: Option<String>,

    /// The agent that the JWT must name, or '*' for any or none. Repeat it for more
    #[arg(long, requires = "jwks")]
    agent: Vec<String>,

    /// The owner that the JWT must name, or '*' for any or none. Repeat it for more
    #[arg(long, requires = "jwks")]
    owner: Vec<String>,
}

impl Expectations {
    /// Without any credentials, the verifier lets anyone push.
    pub(super) fn verifier(self) -> anyhow::Result<Verifier> {
        let tasks = match self.task.is_empty() {
            true => Expected::any(),
            false => Expected::one_of(self.task),
        };
        let mut builder = Verifier::for_tasks(tasks.clone());
        for token in
            secrets(self.token, &self.token_file, "LASTHOP_TOKEN").context("--token-file")?
        {
            builder = builder.token(token.expose());
        }
        for value in secrets(self.auth, &self.auth_file, "LASTHOP_AUTH").context("--auth-file")? {
            builder = builder.authorization(value.expose());
        }
        if let Some(jwks) = self.jwks {
            let issuer = self.issuer.context("--jwks needs --issuer")?;
            let audience = self.audience.context("--jwks needs --audience")?;
            let jwt = Jwt::new(keys(&jwks).context("--jwks")?, issuer, audience);
            builder = builder.jwt(jwt.agents(names(self.agent)).owners(names(self.owner)));
        }
        match builder.build() {
            Err(SetupError::NoAuthentication) => Ok(Verifier::unauthenticated(tasks)),
            built => Ok(built?),
        }
    }
}

/// Flags and files replace the variable, or a stale one would go on being accepted.
fn secrets(
    mut given: Vec<String>,
    files: &[PathBuf],
    variable: &str,
) -> anyhow::Result<Vec<Secret>> {
    if given.is_empty() && files.is_empty() {
        given.extend(std::env::var_os(variable).map(|text| text.to_string_lossy().into_owned()));
    }
    let given = given.into_iter().map(|text| Ok(Secret::new(text)));
    given
        .chain(files.iter().map(|path| Ok(Secret::from_file(path)?)))
        .collect()
}

fn keys(place: &str) -> Result<Keys, SetupError> {
    match place.contains("://") {
        true => Keys::from_url(place),
        false => Keys::from_file(place),
    }
}

fn names(given: Vec<String>) -> Expected {
    match given.iter().any(|name| name == "*") {
        true => Expected::any(),
        false => Expected::one_of(given),
    }
}
