use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::net::NetError;
use hickory_resolver::proto::rr::Name;
use lasthop_policy::Host;

use crate::error::Cause;
use crate::get_or_try_init;

/// The system's name servers, hosts file and search domains, with a cache that honours TTLs.
/// If they cannot be read, literals still work, and each name tries again.
pub(crate) struct Resolver(OnceLock<TokioResolver>);

impl Resolver {
    pub(crate) fn from_system() -> Self {
        Self(read_system().map(OnceLock::from).unwrap_or_default())
    }

    /// At least one address, each once.
    pub(crate) async fn resolve(&self, host: &Host) -> Result<Vec<IpAddr>, Cause> {
        let name = match host {
            Host::Address(address) => return Ok(vec![*address]),
            Host::Name(name) => name,
        };
        let resolver = get_or_try_init(&self.0, read_system).map_err(|error| cause_of(&error))?;
        let mut query = Name::from_ascii(name.as_str()).map_err(|_| Cause::NoSuchHost)?;
        query.set_fqdn(name.is_rooted());
        let lookup = Box::pin(resolver.lookup_ip(query))
            .await
            .map_err(|error| cause_of(&error))?;

        let mut addresses = Vec::new();
        for address in lookup.iter() {
            if addresses.len() == MAX_ANSWERS {
                return Err(Cause::TooManyAnswers);
            } else if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        if addresses.is_empty() {
            Err(Cause::NoSuchHost)
        } else {
            Ok(addresses)
        }
    }
}

fn read_system() -> Result<TokioResolver, NetError> {
    let mut builder = TokioResolver::builder_tokio()?;
    builder.options_mut().negative_max_ttl = Some(FORGET_ABSENCE_AFTER);
    builder.build()
}

fn cause_of(error: &NetError) -> Cause {
    match error {
        NetError::Timeout => Cause::DnsTimeout,
        error if error.is_no_records_found() => Cause::NoSuchHost,
        error => Cause::Dns(error.to_string()),
    }
}

pub(crate) const MAX_ANSWERS: usize = 256;
/// Short, so that a retry finds a name that has just been created.
const FORGET_ABSENCE_AFTER: Duration = Duration::from_secs(5);
