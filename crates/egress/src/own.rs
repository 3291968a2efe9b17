//! The addresses at which this process would meet itself, its proxy or its database.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

/// The addresses that protected endpoints have on one port. Nearly always there is none.
pub(crate) struct OwnAddresses(pub(crate) Vec<IpAddr>);

impl OwnAddresses {
    /// A listener on the unspecified address answers at every address of this host.
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.0
            .iter()
            .any(|own| *own == address || (own.is_unspecified() && is_local(address)))
    }
}

/// Binding sends nothing, and unlike the list of interfaces it knows local routes, by which
/// clouds deliver a load balancer's address. It says nothing where any address may be bound.
fn is_local(address: IpAddr) -> bool {
    let can_bind = |address: IpAddr| UdpSocket::bind((address, 0)).is_ok();
    let nobodys: IpAddr = match address {
        IpAddr::V4(_) => Ipv4Addr::new(192, 0, 2, 255).into(),
        IpAddr::V6(_) => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0xff).into(),
    };
    let on_an_interface =
        || if_addrs::get_if_addrs().is_ok_and(|all| all.iter().any(|one| one.ip() == address));
    address.is_loopback() || (can_bind(address) && (!can_bind(nobodys) || on_an_interface()))
}
