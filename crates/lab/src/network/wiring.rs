//! Interfaces, addresses and routes, set over netlink.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::fd::{AsRawFd, RawFd},
};

use futures_util::TryStreamExt;
use rtnetlink::{
    Error, Handle, LinkUnspec, LinkVeth, RouteMessageBuilder,
    packet_route::{
        address::AddressHeaderFlags,
        route::{RouteMessage, RouteScope, RouteType},
    },
};

use super::{
    NAME_SERVER,
    side::{Side, Worker},
};

/// The sender's host and the outside, joined by a veth pair and by nothing else.
pub(super) struct Wiring {
    pub(super) sender: Side,
    pub(super) outside: Side,
    sender_netlink: Handle,
    outside_netlink: Handle,
    /// The index of the sender's end of the wire.
    wire: u32,
}

impl Wiring {
    pub(super) fn new() -> io::Result<(Self, Worker)> {
        let (sender, outside) = (Side::new()?, Side::new()?);
        let worker = Worker::start(&outside)?;
        let near = sender.run(|| prepare(&worker))??;
        let far = outside.run(|| prepare(&worker))??;
        let wire = worker
            .wait(join(near.clone(), far.clone(), outside.0.as_raw_fd()))?
            .map_err(io::Error::other)?;
        let wiring = Self {
            sender,
            outside,
            sender_netlink: near,
            outside_netlink: far,
            wire,
        };
        Ok((wiring, worker))
    }

    pub(super) fn close_egress(&self, worker: &Worker) -> io::Result<()> {
        let (routes, wire) = (self.sender_netlink.route(), self.wire);
        let change = async move {
            for kept in [NAME_SERVER.into(), OUTSIDE_V4.into(), OUTSIDE_V6.into()] {
                routes.add(route_to(kept, wire)).execute().await?;
            }
            for default in [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()] {
                routes.del(route_to(default, wire)).execute().await?;
            }
            Ok::<_, Error>(())
        };
        worker.wait(change)?.map_err(io::Error::other)
    }

    /// Makes the outside answer for `ip`. A local route, unlike an address, is usable at once.
    pub(super) fn add_host(&self, worker: &Worker, ip: IpAddr) -> io::Result<()> {
        let route = match ip {
            IpAddr::V4(ip) => RouteMessageBuilder::<Ipv4Addr>::new()
                .destination_prefix(ip, 32)
                .pref_source(OUTSIDE_V4)
                .scope(RouteScope::Host)
                .output_interface(LOOPBACK)
                .build(),
            IpAddr::V6(_) => route_to(ip, LOOPBACK),
        };
        let mut request = self.outside_netlink.route().add(route).replace();
        request.message_mut().header.kind = RouteType::Local;
        worker.wait(request.execute())?.map_err(io::Error::other)
    }
}

/// Sets the calling thread's namespace up, and opens netlink in it.
fn prepare(worker: &Worker) -> io::Result<Handle> {
    for (setting, value) in [
        ("ipv4/ip_unprivileged_port_start", "0"),
        ("ipv6/ip_nonlocal_bind", "1"),
        ("ipv6/conf/default/router_solicitations", "0"),
    ] {
        fs::write(format!("/proc/sys/net/{setting}"), value)
            .map_err(|error| io::Error::new(error.kind(), format!("set {setting}: {error}")))?;
    }
    let _context = worker.handle().enter();
    let (connection, handle, _) = rtnetlink::new_connection()?;
    worker.handle().spawn(connection);
    Ok(handle)
}

async fn join(sender: Handle, outside: Handle, outside_fd: RawFd) -> Result<u32, Error> {
    let pair = LinkVeth::new("outside", "sender").build();
    sender.link().add(pair).execute().await?;
    let far_end = LinkUnspec::new_with_name("sender").setns_by_fd(outside_fd);
    sender.link().set(far_end.build()).execute().await?;

    let near = bring_up(&sender, "outside", [SENDER_V4.into(), SENDER_V6.into()]).await?;
    let far = bring_up(&outside, "sender", [OUTSIDE_V4.into(), OUTSIDE_V6.into()]).await?;
    for (netlink, route) in [
        (&sender, route_to(Ipv4Addr::UNSPECIFIED.into(), near)),
        (&sender, route_to(Ipv6Addr::UNSPECIFIED.into(), near)),
        (&outside, route_to(SENDER_V4.into(), far)),
        (&outside, route_to(SENDER_V6.into(), far)),
    ] {
        netlink.route().add(route).execute().await?;
    }
    Ok(near)
}

/// Brings up the loopback and one end of the wire, and returns that end's index.
async fn bring_up(netlink: &Handle, name: &str, addresses: [IpAddr; 2]) -> Result<u32, Error> {
    // With one hardware address at both ends, no packet ever waits for neighbour discovery.
    let end = LinkUnspec::new_with_name(name)
        .address(vec![2, 0, 0, 0, 0, 1])
        .arp(false);
    for link in [LinkUnspec::new_with_index(LOOPBACK), end] {
        netlink.link().set(link.up().build()).execute().await?;
    }
    let mut found = netlink.link().get().match_name(name.to_owned()).execute();
    let link = found.try_next().await?.ok_or(Error::RequestFailed)?;
    for ip in addresses {
        let length = if ip.is_ipv4() { 32 } else { 128 };
        let mut request = netlink.address().add(link.header.index, ip, length);
        request.message_mut().header.flags = AddressHeaderFlags::Nodad;
        request.execute().await?;
    }
    Ok(link.header.index)
}

/// A route to one address, or the default route for an unspecified one.
fn route_to(ip: IpAddr, interface: u32) -> RouteMessage {
    let length = |bits| if ip.is_unspecified() { 0 } else { bits };
    match ip {
        IpAddr::V4(ip) => RouteMessageBuilder::<Ipv4Addr>::new()
            .destination_prefix(ip, length(32))
            .scope(RouteScope::Link)
            .output_interface(interface)
            .build(),
        IpAddr::V6(ip) => RouteMessageBuilder::<Ipv6Addr>::new()
            .destination_prefix(ip, length(128))
            .output_interface(interface)
            .build(),
    }
}

pub(super) const LOOPBACK: u32 = 1;
pub(super) const SENDER_V4: Ipv4Addr = Ipv4Addr::new(10, 255, 0, 2);
pub(super) const SENDER_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0x1ab, 0, 0, 0, 0, 0, 2);
/// Where the connections of a program outside come from, unless it binds another address.
pub(crate) const OUTSIDE_V4: Ipv4Addr = Ipv4Addr::new(93, 184, 215, 254);
pub(super) const OUTSIDE_V6: Ipv6Addr = Ipv6Addr::new(0x2606, 0x2800, 0x21f, 0, 0, 0, 0, 0xfe);
