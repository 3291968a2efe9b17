//! A `postgres://` URL, read into a way to connect.

use std::path::PathBuf;
use std::time::Duration;

use lasthop_policy::Endpoint;
use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub(crate) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Server {
    /// The error never quotes the URL, which may hold a password.
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err("it must start with postgres://. For SQLite, give --data instead".into());
        }
        // The driver knows neither `sslrootcert` nor the verifying modes.
        let (mut mode, mut root_file, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => root_file = Some(percent_decode_str(path)),
                _ => others.push(pair),
            }
        }
        let config = format!("{base}?{}", others.join("&")).parse::<Config>();
        let mut config = config.map_err(|_| format!("it is not of the form {FORM}"))?;
        config.ssl_mode(match mode {
            Some("disable") => SslMode::Disable,
            Some("prefer") => SslMode::Prefer,
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            None if root_file.is_none() && is_local(&config) => SslMode::Disable,
            None => SslMode::Require,
            Some(_) => return Err("sslmode must be disable, prefer, require or verify-full".into()),
        });
        config.application_name("lasthop");
        config.tcp_user_timeout(Duration::from_secs(15));
        config.keepalives_idle(Duration::from_secs(10));
        let root_file = root_file.map(|path| PathBuf::from(&*path.decode_utf8_lossy()));
        let tls = MakeRustlsConnect::new(crate::tls::trusting(root_file.as_deref())?);
        Ok(Self { config, tls })
    }

    /// Every host and port that may be dialled.
    pub(crate) fn endpoints(&self) -> Vec<Endpoint> {
        let ports = self.config.get_ports();
        let port = |index: usize| *ports.get(index).or(ports.first()).unwrap_or(&5432);
        let addresses = self.config.get_hostaddrs().iter().map(ToString::to_string);
        let hosts = self.config.get_hosts().iter().map(tcp_name).enumerate();
        let hosts = hosts.filter_map(|(index, host)| Some((index, host?.to_owned())));
        let all = hosts.chain(addresses.enumerate());
        let endpoints = all.filter_map(|(index, host)| {
            let address = host.parse().map(lasthop_policy::Host::Address);
            let host = address.or_else(|_| lasthop_policy::Host::parse(&host));
            Some(Endpoint::new(host.ok()?, port(index)))
        });
        endpoints.collect()
    }

    pub(super) async fn connect(
        &self,
    ) -> Result<
        (
            Client,
            impl Future<Output = Result<(), Error>> + Send + use<>,
        ),
        Error,
    > {
        self.config.connect(self.tls.clone()).await
    }
}

fn is_local(config: &Config) -> bool {
    let is_loopback = |host: &str| {
        host.parse()
            .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    };
    let mut hosts = config.get_hosts().iter().filter_map(tcp_name);
    hosts.all(|host| host == "localhost" || is_loopback(host))
        && config.get_hostaddrs().iter().all(|ip| ip.is_loopback())
}

fn tcp_name(host: &Host) -> Option<&str> {
    match host {
        Host::Tcp(name) => Some(name),
        #[cfg(unix)]
        Host::Unix(_) => None,
    }
}

const FORM: &str = "postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, with options that \
                    lasthop knows and special characters percent-encoded";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_except_on_this_machine() {
        let mode = |url: &str| Server::parse(url).unwrap().config.get_ssl_mode();
        assert_eq!(mode("postgres://db.example/x"), SslMode::Require);
        assert_eq!(mode("postgres://127.0.0.1/x"), SslMode::Disable);
        assert_eq!(
            mode("postgres://localhost/x?sslmode=verify-full"),
            SslMode::Require
        );
        assert_eq!(
            mode("postgres://db.example/x?sslmode=disable"),
            SslMode::Disable
        );
    }

    #[test]
    fn an_error_does_not_quote_the_password() {
        for url in ["mysql://u:hunter2@h/x", "postgres://u:hunter2@h:port/x"] {
            assert!(!Server::parse(url).err().unwrap().contains("hunter2"));
        }
    }
}
