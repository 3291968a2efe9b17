//! The packet capture, and the control packets that prove it was alive.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice};
use pcap_file::{
    DataLink,
    pcap::{PcapHeader, PcapPacket, PcapWriter},
};

use super::{
    lock,
    side::{Side, Worker, on_readable},
    tap::{Capture, Tap},
    wiring::{LOOPBACK, OUTSIDE_V4, OUTSIDE_V6, Wiring},
};

/// Watches the three places that a packet can cross: the wire, and the loopback at each end.
pub(super) struct Witness {
    recorder: Arc<Recorder>,
    controls: Vec<Control>,
}

/// All that a [`Witness`] has seen, with proof that it missed nothing.
pub(crate) struct Testimony {
    packets: Vec<Packet>,
}

/// The first packet of a conversation: a SYN, or a datagram that is no DNS reply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Opening {
    pub(crate) from: SocketAddr,
    pub(crate) to: SocketAddr,
}

impl Witness {
    pub(super) fn start(wiring: &Wiring, worker: &Worker, capture: Capture) -> io::Result<Self> {
        let recorder = Arc::new(Recorder {
            sender: wiring.sender.run(|| Tap::open(capture))??,
            outside: wiring.outside.run(|| Tap::open(capture))??,
            record: Mutex::default(),
        });
        for tap in [&recorder.sender, &recorder.outside] {
            let recorder = recorder.clone();
            let drain = move || recorder.drain(&mut lock(&recorder.record));
            worker
                .handle()
                .spawn(on_readable(tap.0.try_clone()?, drain));
        }
        let (sender, outside) = (&wiring.sender, &wiring.outside);
        let controls = vec![
            Control::new(sender, sender, Ipv4Addr::new(127, 0, 0, 254).into())?,
            Control::new(sender, outside, OUTSIDE_V4.into())?,
            Control::new(sender, outside, OUTSIDE_V6.into())?,
            Control::new(outside, outside, OUTSIDE_V4.into())?,
        ];
        // A new link takes a moment to carry packets.
        for control in &controls {
            control.deliver()?;
        }
        Ok(Self { recorder, controls })
    }

    pub(super) fn forget(&self) -> io::Result<()> {
        let mut record = lock(&self.recorder.record);
        self.recorder.drain(&mut record);
        self.recorder.sender.take_drops()?;
        self.recorder.outside.take_drops()?;
        *record = Record::default();
        Ok(())
    }

    /// Sends a control packet past each watched place. A tap is a queue, so once that packet is
    /// read, so is everything sent before it.
    pub(super) fn testify(&self) -> io::Result<Testimony> {
        let mut record = lock(&self.recorder.record);
        self.recorder.drain(&mut record);
        for control in &self.controls {
            let before = record.packets.len();
            let sent = control.deliver()?;
            self.recorder.drain(&mut record);
            let mut new = record.packets[before..].iter();
            if !new.any(|packet| packet.opening().is_some_and(|opening| opening.to == sent)) {
                return Err(io::Error::other("the capture missed its control packet"));
            }
        }
        record.drops += self.recorder.sender.take_drops()? + self.recorder.outside.take_drops()?;
        if record.drops > 0 {
            let message = format!("the capture lost {} packets", record.drops);
            return Err(io::Error::other(message));
        }
        Ok(Testimony {
            packets: record.packets.clone(),
        })
    }
}

impl Testimony {
    /// Every attempt to reach an address, in order, less the control packets.
    pub(crate) fn openings(&self) -> Vec<Opening> {
        let packets = self.packets.iter();
        packets
            .filter(|packet| !packet.bytes.ends_with(CONTROL))
            .filter_map(Packet::opening)
            .collect()
    }

    /// The packets as a pcap file.
    pub(crate) fn into_pcap(mut self) -> io::Result<Vec<u8>> {
        let header = PcapHeader {
            datalink: DataLink::RAW,
            snaplen: LARGEST_PACKET as u32,
            ..PcapHeader::default()
        };
        let mut file = PcapWriter::with_header(Vec::new(), header).map_err(io::Error::other)?;
        self.packets.sort_by_key(|packet| packet.time);
        for Packet { bytes, time } in &self.packets {
            let packet = PcapPacket::new(*time, bytes.len() as u32, &bytes[..]);
            file.write_packet(&packet.map_err(io::Error::other)?)
                .map_err(io::Error::other)?;
        }
        Ok(file.into_inner())
    }
}

struct Recorder {
    sender: Tap,
    outside: Tap,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    packets: Vec<Packet>,
    drops: u32,
}

impl Recorder {
    fn drain(&self, record: &mut Record) {
        let mut buffer = [0; LARGEST_PACKET];
        for (tap, reads_wire) in [(&self.sender, true), (&self.outside, false)] {
            while let Some(frame) = tap.read(&mut buffer) {
                // A loopback shows each packet twice, and both ends see the wire.
                let on_loopback = frame.interface == LOOPBACK as usize;
                if (on_loopback && frame.outgoing) || (!on_loopback && reads_wire) {
                    record.packets.push(Packet {
                        bytes: frame.bytes.into(),
                        time: frame.time,
                    });
                }
            }
        }
    }
}

#[derive(Clone)]
struct Packet {
    bytes: Arc<[u8]>,
    time: Duration,
}

impl Packet {
    fn opening(&self) -> Option<Opening> {
        let packet = LaxSlicedPacket::from_ip(&self.bytes).ok()?;
        let (from, to): (IpAddr, IpAddr) = match packet.net? {
            LaxNetSlice::Ipv4(ip) => (
                ip.header().source_addr().into(),
                ip.header().destination_addr().into(),
            ),
            LaxNetSlice::Ipv6(ip) => (
                ip.header().source_addr().into(),
                ip.header().destination_addr().into(),
            ),
            LaxNetSlice::Arp(_) => return None,
        };
        let (from_port, to_port) = match packet.transport? {
            TransportSlice::Tcp(tcp) if tcp.syn() && !tcp.ack() => {
                (tcp.source_port(), tcp.destination_port())
            }
            TransportSlice::Udp(udp) if udp.source_port() != 53 => {
                (udp.source_port(), udp.destination_port())
            }
            _ => return None,
        };
        Some(Opening {
            from: (from, from_port).into(),
            to: (to, to_port).into(),
        })
    }
}

/// A pair of sockets whose datagrams pass one watched place.
struct Control {
    from: UdpSocket,
    to: UdpSocket,
}

impl Control {
    fn new(near: &Side, far: &Side, address: IpAddr) -> io::Result<Self> {
        let any = if address.is_ipv4() {
            "0.0.0.0:0"
        } else {
            "[::]:0"
        };
        let control = Self {
            from: near.run(|| UdpSocket::bind(any))??,
            to: far.run(|| UdpSocket::bind((address, 0)))??,
        };
        control.to.set_nonblocking(true)?;
        Ok(control)
    }

    /// Sends until a datagram arrives, and returns where it went.
    fn deliver(&self) -> io::Result<SocketAddr> {
        let address = self.to.local_addr()?;
        let started = Instant::now();
        loop {
            let sent = self.from.send_to(CONTROL, address);
            match sent.and_then(|_| self.to.recv(&mut [0; CONTROL.len()])) {
                Ok(_) => return Ok(address),
                Err(_) if started.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(10)),
                Err(error) => {
                    let message = format!("no control packet reaches {address}: {error}");
                    return Err(io::Error::other(message));
                }
            }
        }
    }
}

const CONTROL: &[u8] = b"lasthop lab: control packet";
const LARGEST_PACKET: usize = 1 << 16;
const PATIENCE: Duration = Duration::from_secs(30);
