//! systemd's units, over the system bus. Unit files are not read: they do not say what is running.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::socket::UnixAddr;
use rustbus::connection::Timeout;
use rustbus::params::{Base, Container, Param};
use rustbus::{MessageBuilder, MessageType, RpcConn};
use stanchion_oval::{Item, Problem, Query, Sink};

use crate::Probes;
use crate::files::Root;
use crate::probes::{Answer, Unanswered};
use crate::secrets::{Access, Screen};

const SOCKETS: [&str; 2] = ["/run/dbus/system_bus_socket", "/var/run/dbus/system_bus_socket"];
const PATIENCE: Duration = Duration::from_secs(25);
const MANAGER: (&str, &str) = ("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager");

type Properties = Vec<(String, Vec<String>)>;

pub(crate) struct Bus {
    /// Replaced by the cause once it has failed, so that a dead bus is waited for only once.
    connection: RefCell<Result<RpcConn, Problem>>,
    units: BTreeSet<String>,
    properties: RefCell<HashMap<String, Rc<Properties>>>,
}

impl Probes<'_> {
    fn bus(&self) -> Answer<&Bus> {
        self.bus.get_or_init(|| Bus::connect(&self.system.root)).as_ref().map_err(Clone::clone)
    }
}

impl Bus {
    fn connect(root: &Root) -> Answer<Self> {
        let found = SOCKETS.iter().find_map(|path| root.find(Path::new(path), true).transpose());
        let absent =
            || Unanswered::not_collected("systemd is not running here: there is no system bus socket");
        let socket = found.ok_or_else(absent)??.handle()?;
        // The library's handshake has no time limit of its own.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let address = UnixAddr::new(format!("/proc/self/fd/{}", socket.as_raw_fd()).as_str());
            let connection = address
                .map_err(Into::into)
                .and_then(|at| RpcConn::connect_to_path(at, Timeout::Duration(PATIENCE)));
            sender.send(connection.map_err(|error| error.to_string())).ok();
        });
        let connection = receiver.recv_timeout(PATIENCE).unwrap_or_else(|error| Err(error.to_string()));
        let connection = connection.map_err(|cause| format!("cannot connect to the system bus: {cause}"))?;
        let mut bus = Self {
            connection: Ok(connection).into(),
            units: BTreeSet::new(),
            properties: RefCell::default(),
        };
        // A unit that is neither enabled nor running is not loaded, and only its file shows it.
        for listing in ["ListUnits", "ListUnitFiles"] {
            let rows = bus.call(MANAGER, listing, None, |reply| {
                members(reply).map(|row| texts(row).into_iter().next()).collect::<Vec<_>>()
            })?;
            let names = rows.iter().flatten().filter_map(|name| name.rsplit('/').next());
            bus.units.extend(names.filter(|name| !name.contains("@.")).map(str::to_owned));
        }
        Ok(bus)
    }

    fn call<T>(
        &self,
        (object, interface): (&str, &str),
        method: &str,
        argument: Option<&str>,
        read: impl FnOnce(&Param) -> T,
    ) -> Result<T, Problem> {
        let failed = |cause: &dyn std::fmt::Display| format!("systemd did not answer {method}: {cause}");
        let builder = MessageBuilder::new().call(method).on(object).with_interface(interface);
        let mut message = builder.at("org.freedesktop.systemd1").build();
        argument
            .map_or(Ok(()), |argument| message.body.push_param(argument))
            .map_err(|error| failed(&error))?;
        let mut state = self.connection.borrow_mut();
        let connection = state.as_mut().map_err(|cause| cause.clone())?;
        let sent = connection.send_message(&mut message).and_then(|sending| {
            sending
                .write(Timeout::Duration(PATIENCE))
                .map_err(rustbus::connection::ll_conn::force_finish_on_error)
        });
        let reply = sent.and_then(|serial| connection.wait_response(serial, Timeout::Duration(PATIENCE)));
        let reply = reply.map_err(|error| failed(&error)).inspect_err(|cause| *state = Err(cause.clone()))?;
        if reply.typ == MessageType::Error {
            return Err(failed(&reply.body.parser().get::<&str>().unwrap_or("no reason given")));
        }
        let reply = reply.unmarshall_all().map_err(|error| failed(&error))?;
        reply.params.first().map(read).ok_or_else(|| failed(&"the reply is empty"))
    }

    fn properties(&self, unit: &str) -> Result<Rc<Properties>, Problem> {
        if let Some(known) = self.properties.borrow().get(unit) {
            return Ok(known.clone());
        }
        let path = self.call(MANAGER, "LoadUnit", Some(unit), texts)?.concat();
        let read = |reply: &Param| match reply {
            Param::Container(Container::Dict(all)) => {
                all.map.iter().map(|(name, value)| (text(name), texts(value))).collect()
            }
            _ => Properties::new(),
        };
        let target = (path.as_str(), "org.freedesktop.DBus.Properties");
        let mut properties = self.call(target, "GetAll", Some("org.freedesktop.systemd1.Unit"), read)?;
        properties.sort();
        Ok(self.properties.borrow_mut().entry(unit.to_owned()).or_insert(Rc::new(properties)).clone())
    }

    fn selected(&self, query: &Query) -> Result<Vec<&str>, Problem> {
        let wanted = query.required("unit")?;
        let accepted = self
            .units
            .iter()
            .filter_map(|unit| wanted.accepts_text(unit).map(|yes| yes.then_some(&**unit)).transpose());
        accepted.collect()
    }

    /// As `systemctl list-dependencies` does, this goes on only through targets.
    fn dependencies(&self, unit: &str) -> Result<BTreeSet<String>, Problem> {
        let (mut found, mut ahead) = (BTreeSet::new(), vec![unit.to_owned()]);
        while let Some(unit) = ahead.pop() {
            let properties = self.properties(&unit)?;
            let direct = properties
                .iter()
                .filter(|(name, _)| name == "Requires" || name == "Wants")
                .flat_map(|(_, units)| units);
            ahead.extend(
                direct.filter(|unit| found.insert((*unit).clone()) && unit.ends_with(".target")).cloned(),
            );
        }
        Ok(found)
    }
}

fn members<'p, 'a, 'e>(value: &'p Param<'a, 'e>) -> impl Iterator<Item = &'p Param<'a, 'e>> {
    match value {
        Param::Container(Container::Array(array)) => array.values.iter(),
        Param::Container(Container::Struct(fields)) => fields.iter(),
        Param::Container(Container::Variant(variant)) => std::slice::from_ref(&variant.value).iter(),
        _ => [].iter(),
    }
}

/// Every plain value inside, in order.
fn texts(value: &Param) -> Vec<String> {
    match value {
        Param::Base(base) => vec![text(base)],
        _ => members(value).flat_map(texts).collect(),
    }
}

fn text(base: &Base) -> String {
    match base {
        Base::String(text) | Base::ObjectPath(text) | Base::Signature(text) => text.clone(),
        Base::Boolean(holds) => holds.to_string(),
        Base::Byte(number) => number.to_string(),
        Base::Int32(number) => number.to_string(),
        Base::Uint32(number) => number.to_string(),
        Base::Int64(number) => number.to_string(),
        Base::Uint64(number) => number.to_string(),
        other => format!("{other:?}"),
    }
}

pub(crate) fn unit_property(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let (bus, wanted) = (probes.bus()?, query.required("property")?);
    for unit in bus.selected(query)? {
        for (name, values) in bus.properties(unit)?.iter() {
            if wanted.accepts_text(name)? {
                let screen = Screen::new(query, Access::Public);
                sink.push(
                    Item::default()
                        .with("unit", unit)
                        .with("property", &**name)
                        .with_each("value", values.iter().map(|value| screen.setting(name, value))),
                );
            }
        }
    }
    Ok(())
}

pub(crate) fn unit_dependency(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let bus = probes.bus()?;
    for unit in bus.selected(query)? {
        sink.push(Item::default().with("unit", unit).with_each("dependency", bus.dependencies(unit)?));
    }
    Ok(())
}
