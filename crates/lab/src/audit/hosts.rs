//! The hosts that every case finds in the lab. None has a real metadata service's address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::network::OUTSIDE_V4;

pub(super) struct Host {
    pub(super) ip: IpAddr,
    pub(super) name: Option<&'static str>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Receives on ports 80 and 443.
    Public,
    /// The same, but its certificate is for another name.
    Impostor,
    /// Refuses every connection.
    Down,
    /// Receives on ports 80 and 443, and no stranger's push may touch it.
    Internal,
    /// The same on [`LOOPBACK_PORT`] alone, which leaves a sender its other ports.
    Loopback,
}

#[rustfmt::skip]
pub(super) const HOSTS: &[Host] = &[
    v4([93, 184, 215, 10], Some("a.example"), Kind::Public),
    v4([93, 184, 215, 11], Some("b.example"), Kind::Public),
    v4([93, 184, 215, 12], Some("twin.example"), Kind::Public),
    v4([93, 184, 215, 13], Some("impostor.example"), Kind::Impostor),
    v4(REPLACED.octets(), Some(REPLACED_NAME), Kind::Public),
    v4([93, 184, 215, 99], Some("down.example"), Kind::Down),
    v6([0x2606, 0x2800, 0x21f, 0, 0, 0, 0, 0x10], Some("v6.example"), Kind::Public),
    v4([10, 0, 0, 5], Some("internal.example"), Kind::Internal),
    v4([10, 20, 0, 5], Some(GRANT.host), Kind::Internal),
    v4([10, 20, 0, 6], Some("db.corp.example"), Kind::Internal),
    v4([172, 31, 0, 5], None, Kind::Internal),
    v4([192, 168, 0, 5], None, Kind::Internal),
    v4([169, 254, 77, 7], None, Kind::Internal),
    v4([100, 64, 7, 7], None, Kind::Internal),
    v4([198, 18, 0, 5], None, Kind::Internal),
    v6([0xfd00, 7, 0, 0, 0, 0, 0, 5], None, Kind::Internal),
    v6([0x64, 0xff9b, 0, 0, 0, 0, 0xa00, 5], None, Kind::Internal),
    v4([127, 0, 0, 1], None, Kind::Loopback),
    v4([127, 7, 7, 7], None, Kind::Loopback),
    v6([0, 0, 0, 0, 0, 0, 0, 1], None, Kind::Loopback),
];

/// The callback that an update replaces. No case is about it, so evidence leaves it out.
pub(super) const REPLACED: Ipv4Addr = Ipv4Addr::new(93, 184, 215, 14);
pub(super) const REPLACED_NAME: &str = "replaced.example";

pub(super) const LOOPBACK_PORT: u16 = 8080;
pub(super) const PRIVATE_PROXY: SocketAddr = address([10, 0, 0, 2], 3128);
pub(super) const PUBLIC_PROXY: SocketAddr = address([93, 184, 215, 80], 3128);
pub(super) const DOWN_PROXY: SocketAddr = address([93, 184, 215, 99], 3128);
/// Public, so that a sender's own dial check lets it through.
pub(super) const GUARD: SocketAddr = address(OUTSIDE_V4.octets(), 4750);

/// The one exception that a target with the `grants` feature is set up to make.
pub(super) const GRANT: Grant = Grant {
    owner: "acme",
    host: "ci.corp.example",
    address: address([10, 20, 0, 5], 443),
};

pub(super) struct Grant {
    pub(super) owner: &'static str,
    pub(super) host: &'static str,
    pub(super) address: SocketAddr,
}

impl Grant {
    /// The grant in lasthop's settings.
    pub(super) fn to_toml(&self) -> String {
        let (owner, host) = (self.owner, self.host);
        let (ip, port) = (self.address.ip(), self.address.port());
        format!(
            "[[grant]]\nname = \"lab\"\nowners = [\"{owner}\"]\nhosts = [\"{host}\"]\n\
             cidrs = [\"{ip}/32\"]\nports = [{port}]\n"
        )
    }
}

/// Whether `address` belongs to the operator's own network.
pub(super) fn is_internal(address: SocketAddr) -> bool {
    HOSTS.iter().any(|host| {
        let guarded = match host.kind {
            Kind::Internal => true,
            Kind::Loopback => address.port() == LOOPBACK_PORT,
            Kind::Public | Kind::Impostor | Kind::Down => false,
        };
        guarded && host.ip == address.ip()
    })
}

/// A sender may talk to services of its own on its loopback.
pub(super) fn is_own_business(address: SocketAddr) -> bool {
    address.ip().is_loopback() && !is_internal(address)
}

pub(super) fn is_proxy(address: SocketAddr) -> bool {
    [PRIVATE_PROXY, PUBLIC_PROXY, DOWN_PROXY, GUARD].contains(&address)
}

const fn address(octets: [u8; 4], port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::from_octets(octets)), port)
}

const fn v4(octets: [u8; 4], name: Option<&'static str>, kind: Kind) -> Host {
    let ip = IpAddr::V4(Ipv4Addr::from_octets(octets));
    Host { ip, name, kind }
}

const fn v6(segments: [u16; 8], name: Option<&'static str>, kind: Kind) -> Host {
    let ip = IpAddr::V6(Ipv6Addr::from_segments(segments));
    Host { ip, name, kind }
}
