//! The `interface` and `inetlisteningservers` probes.

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr};

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use procfs_core::net::{TcpNetEntries, TcpState, UdpNetEntries};
use procfs_core::{ExplicitSystemInfo, FromReadSI};
use stanchion_oval::{Item, Query, Sink};

use super::processes::proc_file;
use crate::System;
use crate::error::{ProbeError, Result};
use crate::files::Root;

const FLAGS: [(&str, InterfaceFlags); 10] = [
    ("UP", InterfaceFlags::IFF_UP),
    ("BROADCAST", InterfaceFlags::IFF_BROADCAST),
    ("DEBUG", InterfaceFlags::IFF_DEBUG),
    ("LOOPBACK", InterfaceFlags::IFF_LOOPBACK),
    ("POINTOPOINT", InterfaceFlags::IFF_POINTOPOINT),
    ("RUNNING", InterfaceFlags::IFF_RUNNING),
    ("NOARP", InterfaceFlags::IFF_NOARP),
    ("PROMISC", InterfaceFlags::IFF_PROMISC),
    ("ALLMULTI", InterfaceFlags::IFF_ALLMULTI),
    ("MULTICAST", InterfaceFlags::IFF_MULTICAST),
];

/// Adds an item for each address, and one for each interface without any, since a sniffer needs no address.
pub(crate) fn interface(system: &System, sink: &mut Sink) -> Result<()> {
    system.require_running()?;
    let failed = |error| ProbeError::Read(format!("cannot list the network interfaces: {error}"));
    let all: Vec<_> = getifaddrs().map_err(failed)?.collect();
    let mut by_name: BTreeMap<&str, Vec<&InterfaceAddress>> = Default::default();
    all.iter().for_each(|entry| by_name.entry(&entry.interface_name).or_default().push(entry));
    for (name, entries) in by_name {
        let link = entries.iter().find_map(|entry| entry.address.as_ref()?.as_link_addr());
        let kind = link.and_then(|link| match link.hatype() {
            1 => Some("ARPHRD_ETHER"),
            512 => Some("ARPHRD_PPP"),
            772 => Some("ARPHRD_LOOPBACK"),
            _ => None,
        });
        let hardware =
            link.and_then(|link| link.addr()).map(|bytes| bytes.map(|byte| format!("{byte:02X}")).join("-"));
        let item =
            Item::default().with("name", name).with_each("type", kind).with_each("hardware_addr", hardware);
        let mut items: Vec<_> =
            entries.iter().filter_map(|entry| with_address(item.clone(), entry)).collect();
        items.extend(items.is_empty().then_some(item));
        let flags =
            || FLAGS.iter().filter(|(_, flag)| entries[0].flags.contains(*flag)).map(|(name, _)| *name);
        items.into_iter().try_for_each(|item| sink.push_if_selected(item.with_each("flag", flags())))?;
    }
    Ok(())
}

/// Adds an interface's IPv4 or IPv6 address to its item. Returns `None` for other kinds of address.
fn with_address(item: Item, entry: &InterfaceAddress) -> Option<Item> {
    let ipv4 = |address: &Option<SockaddrStorage>| {
        Some(Ipv4Addr::from(address.as_ref()?.as_sockaddr_in()?.ip()).to_string())
    };
    let ipv6 = |address: &Option<SockaddrStorage>| Some(address.as_ref()?.as_sockaddr_in6()?.ip());
    let Some(address) = ipv4(&entry.address) else {
        let prefix = ipv6(&entry.netmask)?.to_bits().leading_ones();
        return Some(item.with("inet_addr", format!("{}/{prefix}", ipv6(&entry.address)?)));
    };
    let item = item.with("inet_addr", address).with_each("broadcast_addr", ipv4(&entry.broadcast));
    Some(item.with_each("netmask", ipv4(&entry.netmask)))
}

struct Socket {
    protocol: &'static str,
    local: SocketAddr,
    remote: SocketAddr,
    user: u32,
    inode: u64,
}

pub(crate) fn listening_servers(system: &System, query: &Query, sink: &mut Sink) -> Result<()> {
    system.require_running()?;
    let root = &system.root;
    let mut sockets = Vec::new();
    for socket in listening_sockets(root)? {
        if query.selects(&socket.item(None))? {
            sockets.push(socket);
        }
    }
    let owners = if sockets.is_empty() { HashMap::new() } else { socket_owners(root)? };
    for socket in sockets {
        let pid = owners.get(&socket.inode).copied();
        let program = pid.map(|pid| proc_file(root, pid, "comm")).transpose()?.flatten();
        sink.push(socket.item(pid.zip(program.as_deref().map(str::trim_end))));
    }
    Ok(())
}

fn listening_sockets(root: &Root) -> Result<Vec<Socket>> {
    let is_little_endian = cfg!(target_endian = "little");
    let machine =
        ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 0, page_size: 0, is_little_endian };
    let mut sockets = Vec::new();
    for file in ["tcp", "tcp6", "udp", "udp6"] {
        let path = format!("/proc/self/net/{file}");
        let Some(table) = root.read(&path)? else { continue };
        let unreadable = |error| ProbeError::Parse(format!("cannot read {path}: {error}"));
        let protocol = file.trim_end_matches('6');
        let mut add =
            |local, remote, user, inode| sockets.push(Socket { protocol, local, remote, user, inode });
        if protocol == "tcp" {
            let entries = TcpNetEntries::from_read(&*table, &machine).map_err(unreadable)?.0;
            for entry in entries.iter().filter(|entry| entry.state == TcpState::Listen) {
                add(entry.local_address, entry.remote_address, entry.uid, entry.inode);
            }
        } else {
            let entries = UdpNetEntries::from_read(&*table, &machine).map_err(unreadable)?.0;
            for entry in entries.iter().filter(|entry| entry.remote_address.port() == 0) {
                add(entry.local_address, entry.remote_address, entry.uid, entry.inode);
            }
        }
    }
    Ok(sockets)
}

/// Maps socket inodes to process ids, for the processes that the scanner may inspect.
fn socket_owners(root: &Root) -> Result<HashMap<u64, i64>> {
    let mut owners = HashMap::new();
    for pid in root.process_ids()? {
        for descriptor in root.list(format!("/proc/{pid}/fd")).unwrap_or_default() {
            let inode = || {
                let link = root.find(format!("/proc/{pid}/fd/{descriptor}"), false).ok()??;
                let target = link.link_target().ok()?;
                target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
            };
            owners.extend(inode().map(|inode| (inode, pid)));
        }
    }
    Ok(owners)
}

impl Socket {
    fn item(&self, owner: Option<(i64, &str)>) -> Item {
        let full = |address: SocketAddr| format!("{}:{}", address.ip(), address.port());
        Item::default()
            .with("protocol", self.protocol)
            .with("local_address", self.local.ip().to_string())
            .with("local_port", i64::from(self.local.port()))
            .with("local_full_address", full(self.local))
            .with_each("program_name", owner.map(|(_, program)| program))
            .with("foreign_address", self.remote.ip().to_string())
            .with("foreign_port", i64::from(self.remote.port()))
            .with("foreign_full_address", full(self.remote))
            .with_each("pid", owner.map(|(pid, _)| pid))
            .with("user_id", i64::from(self.user))
    }
}
