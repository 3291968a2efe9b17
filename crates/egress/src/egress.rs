//! The handle that outlives reloads.

use std::env;
use std::sync::Arc;

use arc_swap::ArcSwap;
use lasthop_policy::{Endpoint, Policy};
use lasthop_settings::{SettingsError, SettingsFile};

use crate::dns::Resolver;
use crate::guard::Guard;
use crate::tls::Tls;
use crate::upstream::Upstream;

/// A process's way out. Clones share one policy, one resolver and one pool.
#[derive(Clone)]
pub struct Egress {
    guard: Arc<ArcSwap<Guard>>,
    variables: ProxyVariables,
}

/// What `HTTP_PROXY` and its kin mean when the settings do not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProxyVariables {
    /// They choose the route, as for any client.
    Honour,
    /// They are meant for other programs: a proxy would often find itself in them.
    Ignore,
}

impl Egress {
    /// Reads the policy, `[upstream]` and `ca_files`. `allow` is as for [`Policy::from_settings`].
    pub fn from_settings(
        file: &SettingsFile,
        allow: &[String],
        variables: ProxyVariables,
    ) -> Result<Self, SettingsError> {
        let guard = read(file, allow, variables, Arc::default())?;
        let guard = Arc::new(ArcSwap::from_pointee(guard));
        Ok(Self { guard, variables })
    }

    /// Checks the keys and types of `[upstream]`, and fetches no secret.
    pub fn check_form(file: &SettingsFile) -> Result<(), SettingsError> {
        Upstream::check_form(file)
    }

    /// Adds the policy's sections and `[upstream]` to the schema of the settings file.
    #[cfg(feature = "schema")]
    pub fn describe_form(schema: &mut lasthop_settings::FileSchema) {
        lasthop_policy::Policy::describe_form(schema);
        Upstream::describe_form(schema);
    }

    /// Puts new settings in force, all at once, with an empty pool. On an error nothing changes.
    pub fn reload(&self, file: &SettingsFile, allow: &[String]) -> Result<(), SettingsError> {
        let guard = read(file, allow, self.variables, self.guard().protected.clone())?;
        self.guard.store(Arc::new(guard));
        Ok(())
    }

    /// Closes one of this process's own listeners, or its database, whatever the grants.
    pub fn protect(&self, endpoint: impl Into<Endpoint>) {
        let endpoint = endpoint.into();
        self.guard()
            .protected
            .rcu(|known| [&known[..], std::slice::from_ref(&endpoint)].concat());
    }

    /// The settings now in force. Keep the result for one attempt, so that it sees one policy.
    pub fn guard(&self) -> Arc<Guard> {
        self.guard.load_full()
    }
}

fn read(
    file: &SettingsFile,
    allow: &[String],
    variables: ProxyVariables,
    protected: Arc<ArcSwap<Vec<Endpoint>>>,
) -> Result<Guard, SettingsError> {
    let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
    Ok(Guard {
        policy: Policy::from_settings(file, allow)?,
        upstream: Upstream::from_settings(file, variables, &variable)?,
        tls: Tls::from_settings(file)?,
        resolver: Resolver::from_system(),
        pool: Arc::default(),
        protected,
    })
}
