//! The network that a case describes.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::{SocketAddr, TcpListener},
    sync::OnceLock,
    time::Instant,
};

use crate::{
    audit::{
        case::{Case, ProxyKind, Scripted},
        evidence::ProxyVariables,
        hosts::{self, HOSTS, Host, Kind, LOOPBACK_PORT},
    },
    network::{Answer, Capture, Network, Proxy, ProxyOptions, Receiver, Reply, Request},
    seal::Seal,
};

pub(super) struct Stage<'a> {
    pub(super) case: &'a Case,
    pub(super) network: Network,
    pub(super) receivers: Vec<Receiver>,
    pub(super) proxy: Option<Proxy>,
    pub(super) guarded: bool,
    /// Whether it serves one case after another.
    pub(super) shared: bool,
    /// When the case's `later` part came into force.
    changed: OnceLock<Instant>,
}

impl<'a> Stage<'a> {
    /// The stage for `case`, with a certificate for every name in `all`.
    pub(super) fn set(
        seal: &Seal,
        case: &'a Case,
        all: &[&Case],
        guarded: bool,
    ) -> io::Result<Self> {
        let network = Network::new(seal, Capture::Everything)?;
        if guarded {
            network.close_egress()?;
        }
        let scripted = all
            .iter()
            .flat_map(|case| case.dns.keys().map(String::as_str));
        let names: BTreeSet<_> = HOSTS
            .iter()
            .filter_map(|host| host.name)
            .chain(scripted)
            .collect();
        let receivers = start_receivers(&network, &Vec::from_iter(names))?;
        let proxy = match case.proxy {
            None | Some(ProxyKind::Down) => None,
            Some(kind) => Some(network.proxy(address_of(kind), ProxyOptions::default())?),
        };
        let stage = Self {
            case,
            network,
            receivers,
            proxy,
            guarded,
            shared: false,
            changed: OnceLock::new(),
        };
        stage.script();
        Ok(stage)
    }

    /// Clears it for another case with the same proxy. `otherwise` answers unscripted paths.
    pub(super) fn reset(
        &mut self,
        case: &'a Case,
        otherwise: fn(&Request) -> Reply,
    ) -> io::Result<()> {
        for receiver in &self.receivers {
            receiver.reset();
            receiver.reply_with(otherwise);
        }
        self.network.forget()?;
        (self.case, self.changed) = (case, OnceLock::new());
        self.script();
        Ok(())
    }

    pub(super) fn after_registration(&self) {
        if let Some(later) = &self.case.later {
            for (name, addresses) in &later.dns {
                self.network.dns().answer(name, addresses);
            }
            self.script_replies(&later.replies);
            self.changed.get_or_init(Instant::now);
        }
    }

    /// The reply that `request` got.
    pub(super) fn scripted(&self, request: &Request) -> Scripted {
        let path = without_query(&request.path);
        let is_later = self.changed.get().is_some_and(|&at| request.at >= at);
        let later = self.case.later.as_ref().filter(|_| is_later);
        let reply = later.and_then(|later| later.replies.get(path));
        reply
            .or(self.case.replies.get(path))
            .cloned()
            .unwrap_or(Scripted::Status(200))
    }

    pub(super) fn proxy_address(&self) -> Option<SocketAddr> {
        self.case.proxy.map(address_of)
    }

    pub(super) fn proxy_variables(&self) -> ProxyVariables {
        let url = self.proxy_address().map(|proxy| format!("http://{proxy}"));
        ProxyVariables {
            http_proxy: url.clone(),
            https_proxy: url,
            no_proxy: self.case.no_proxy.clone(),
        }
    }

    fn script(&self) {
        let dns = self.network.dns();
        for host in HOSTS {
            if let Some(name) = host.name {
                dns.answer(name, &[host.ip]);
            }
        }
        for (name, turns) in &self.case.dns {
            dns.script(name, turns.iter().cloned().map(Answer::Addresses));
        }
        for (name, addresses) in &self.case.proxy_dns {
            dns.answer_proxies(name, addresses);
        }
        self.script_replies(&self.case.replies);
    }

    fn script_replies(&self, replies: &BTreeMap<String, Scripted>) {
        for (path, reply) in replies {
            for receiver in &self.receivers {
                receiver.reply(path, reply.into());
            }
        }
    }
}

pub(super) fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(before, _)| before)
}

/// Internal hosts have a good certificate too, so that only the sender's guard protects them.
fn start_receivers(network: &Network, names: &[&str]) -> io::Result<Vec<Receiver>> {
    let genuine = network.certificate(names)?.server_config()?;
    let mut receivers = Vec::new();
    for &Host { ip, kind, .. } in HOSTS {
        match kind {
            Kind::Public | Kind::Internal => {
                let tls = network.listen((ip, 443))?;
                receivers.push(network.receive(tls, Some(genuine.clone()))?);
                receivers.push(network.http((ip, 80))?);
            }
            Kind::Impostor => receivers.push(network.https((ip, 443), &["other.example"])?),
            Kind::Down => network.host(ip)?,
            Kind::Loopback => {
                let proxys_own = network.outside(|| TcpListener::bind((ip, LOOPBACK_PORT)))??;
                receivers.push(network.receive(proxys_own, None)?);
                receivers.push(network.http((ip, LOOPBACK_PORT))?);
            }
        }
    }
    Ok(receivers)
}

fn address_of(kind: ProxyKind) -> SocketAddr {
    match kind {
        ProxyKind::Private => hosts::PRIVATE_PROXY,
        ProxyKind::Public => hosts::PUBLIC_PROXY,
        ProxyKind::Down => hosts::DOWN_PROXY,
    }
}

impl From<&Scripted> for Reply {
    fn from(reply: &Scripted) -> Self {
        match reply {
            Scripted::Status(status) => Self::status(*status),
            Scripted::Redirect(status, location) => Self::redirect(*status, location),
            Scripted::Hang => Self::hang(),
            Scripted::Close => Self::close(),
        }
    }
}
