//! `rpminfo`.

use stanchion_oval::{Datatype, Item, Query, Sink, Value};

use super::database::each_header;
use super::header::{Header, Tag};
use crate::Probes;
use crate::probes::Answer;

pub(crate) struct Package {
    pub(super) name: String,
    epoch: Option<usize>,
    pub(super) version: String,
    pub(super) release: String,
    pub(super) arch: String,
    key_id: Option<String>,
}

impl Package {
    pub(super) fn new(header: &Header) -> Self {
        let text = |tag| header.text(tag).unwrap_or_else(|| "(none)".to_owned());
        Self {
            name: text(Tag::Name),
            epoch: header.numbers(Tag::Epoch).first().copied(),
            version: text(Tag::Version),
            release: text(Tag::Release),
            arch: text(Tag::Arch),
            key_id: header.key_id(),
        }
    }

    pub(super) fn epoch(&self) -> String {
        self.epoch.map_or_else(|| "(none)".to_owned(), |epoch| epoch.to_string())
    }

    fn evr(&self) -> String {
        format!("{}:{}-{}", self.epoch.unwrap_or(0), self.version, self.release)
    }

    pub(super) fn extended_name(&self) -> String {
        format!("{}-{}.{}", self.name, self.evr(), self.arch)
    }

    fn item(&self) -> Item {
        Item::default()
            .with("name", &*self.name)
            .with("arch", &*self.arch)
            .with("epoch", self.epoch())
            .with("release", &*self.release)
            .with("version", &*self.version)
            .with("evr", Value::Typed(Datatype::Evr, self.evr().into()))
            .with("signature_keyid", self.key_id.as_deref().unwrap_or("0"))
            .with("extended_name", self.extended_name())
    }
}

pub(crate) fn rpm_info(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let (root, name) = (&probes.system.root, query.required("name")?);
    if query.switch("filepaths") == Some(true) {
        return Ok(each_header(root, &mut |header| {
            let package = Package::new(header);
            if name.accepts_text(&package.name)? {
                sink.push(package.item().with_each("filepath", header.paths()?));
            }
            Ok(())
        })?);
    }
    let read = || {
        let mut packages = Vec::new();
        each_header(root, &mut |header| {
            packages.push(Package::new(header));
            Ok(())
        })?;
        Ok(packages)
    };
    for package in probes.rpms.get_or_init(read).as_ref().map_err(Clone::clone)? {
        if name.accepts_text(&package.name)? {
            sink.push(package.item());
        }
    }
    Ok(())
}
