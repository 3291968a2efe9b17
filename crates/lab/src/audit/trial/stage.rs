//! The network that a case describes.

use std::{
    io,
    net::{SocketAddr, TcpListener},
};

use crate::{
    audit::{
        case::{Case, ProxyKind, Scripted},
        evidence::ProxyVariables,
        hosts::{self, HOSTS, Host, Kind, LOOPBACK_PORT},
    },
    network::{Answer, Capture, Network, Proxy, ProxyOptions, Receiver, Reply},
    seal::Seal,
};

pub(super) struct Stage<'a> {
    pub(super) case: &'a Case,
    pub(super) network: Network,
    pub(super) receivers: Vec<Receiver>,
    pub(super) proxy: Option<Proxy>,
    pub(super) guarded: bool,
}

impl<'a> Stage<'a> {
    pub(super) fn set(seal: &Seal, case: &'a Case, guarded: bool) -> io::Result<Self> {
        let network = Network::new(seal, Capture::Everything)?;
        if guarded {
            network.close_egress()?;
        }
        let names = script_names(&network, case);
        let receivers = start_receivers(&network, &names)?;
        for (path, reply) in &case.replies {
            for receiver in &receivers {
                receiver.reply(path, reply.into());
            }
        }
        let proxy = match case.proxy {
            None | Some(ProxyKind::Down) => None,
            Some(kind) => Some(network.proxy(address_of(kind), ProxyOptions::default())?),
        };
        Ok(Self {
            case,
            network,
            receivers,
            proxy,
            guarded,
        })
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
}

/// Returns every name that has an answer.
fn script_names<'a>(network: &Network, case: &'a Case) -> Vec<&'a str> {
    let mut names = Vec::new();
    for host in HOSTS {
        if let Some(name) = host.name {
            network.dns().answer(name, &[host.ip]);
            names.push(name);
        }
    }
    for (name, turns) in &case.dns {
        let answers = turns.iter().cloned().map(Answer::Addresses);
        network.dns().script(name, answers);
        names.push(name);
    }
    for (name, addresses) in &case.proxy_dns {
        network.dns().answer_proxies(name, addresses);
    }
    names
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
